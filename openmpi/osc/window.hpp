#pragma once

#include "mpi/window/window.hpp"
#include "opal/bytes.hpp"
#include "openmpi/osc/entries.h"
#include "openmpi/osc/groups.hpp"
#include "openmpi/osc/internals.h"
#include "openmpi/osc/requests.hpp"

namespace farside::openmpi {

/// What a window of Open MPI's points to.
struct ModuleRoom {
    alignas(std::max_align_t) std::array<std::byte, FARSIDE_MODULE_SIZE> module;
};

/// Makes a window of Open MPI's Farside's for as long as it lives.
class Window final : public mpi::Window, private ModuleRoom {
    OBJ_CLASS(Window, mpi::Window);

public:
    Window(MPI_Win win, mpi::Hints hints);
    ~Window() override;

    static Window& of(MPI_Win win) noexcept {
        return static_cast<Window&>(**reinterpret_cast<ModuleRoom**>(
            reinterpret_cast<std::byte*>(win) + farside_table_offset));
    }

    /// For a handle that no binding has checked.
    [[gnu::always_inline]] static Window* if_ours(MPI_Win win) noexcept {
        if (!win || alive.load(std::memory_order_relaxed) == 0) return nullptr;
        const auto* table =
            load<const std::byte*>(reinterpret_cast<std::byte*>(win) + farside_table_offset);
        return table && load<decltype(&PMPI_Put)>(table + farside_put_offset) == farside_put
                   ? &of(win)
                   : nullptr;
    }

    void translate(MPI_Group group, std::span<int> ranks) override;
    WindowRequests& requests() noexcept { return requests_; }

    /// MPI_Win_free discards parts of a window even when it fails.
    void survive_free() { fortran_handle_ = farside_window_survive_free(handle()); }
    /// Repairs what that left undone. The calls on a window do this, since a program that recovers
    /// next ends its epoch.
    void recover() {
        if (fortran_handle_) [[unlikely]]
            farside_window_restore_handle(handle(), *std::exchange(fortran_handle_, std::nullopt));
    }

private:
    static inline std::atomic<std::size_t> alive{0};

    std::optional<int> fortran_handle_;
    RankFinder ranks_;
    WindowRequests requests_;
};

}  // namespace farside::openmpi
