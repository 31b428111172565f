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

    [[nodiscard]] MPI_Group group() const noexcept override {
        return farside_window_group(handle());
    }
    void translate(MPI_Group group, std::span<int> ranks) override;
    WindowRequests& requests() noexcept { return requests_; }

private:
    RankFinder ranks_;
    WindowRequests requests_;
};

}  // namespace farside::openmpi
