#pragma once

#include <mpi.h>

#include <cstddef>
#include <optional>

#include "mca/osc.hpp"
#include "openmpi/eager_gets.hpp"
#include "openmpi/groups.hpp"
#include "openmpi/hints.hpp"
#include "openmpi/internals.h"
#include "openmpi/requests.hpp"

namespace farside::openmpi {

inline const farside_module_head& head_of(MPI_Win win) {
    const auto* table_pointer = reinterpret_cast<const std::byte*>(win) + farside_table_offset;
    return (*reinterpret_cast<const farside_module_head* const*>(table_pointer))[-1];
}

inline osc::Window& engine_window(MPI_Win win) {
    return *static_cast<osc::Window*>(head_of(win).engine_window);
}

inline osc::FastPath& fast_path(MPI_Win win) {
    return *static_cast<osc::FastPath*>(head_of(win).fast_path);
}

/// Makes a window of Open MPI's Farside's for as long as it lives, and keeps what the engine has
/// no need to know.
class Window final : public Object {
    OBJ_CLASS(Window, Object);

public:
    Window(MPI_Win win, Hints hints);
    ~Window() override;

    static Window& of(MPI_Win win) { return *static_cast<Window*>(head_of(win).window); }

    /// Collective; throws as osc::Module::create_window() does.
    void open(osc::Module& module, Communicator& communicator, osc::WindowConfig config);
    /// The collective part of MPI_Win_free. If it throws, the window outlives that call.
    void close();
    /// Repairs what a refused MPI_Win_free left undone. Calls that end an epoch do this, since one
    /// of them comes next in a program that recovers.
    void recover() {
        if (fortran_handle_) [[unlikely]]
            farside_window_restore_handle(win_, *std::exchange(fortran_handle_, std::nullopt));
    }
    [[nodiscard]] bool needs_recovery() const { return fortran_handle_.has_value(); }

    /// As MPI_Win_set_info, for one key. Warns of a value that it doesn't take.
    bool take_hint(std::string_view key, std::string_view value);
    /// The engine isn't told of this hint, because MPI_Win_set_info may take it back.
    [[nodiscard]] bool no_locks() const { return no_locks_; }
    RankFinder& ranks() { return ranks_; }
    EagerGets& eager_gets() { return eager_gets_; }

private:
    MPI_Win win_;
    Hints hints_;
    RankFinder ranks_;
    EagerGets eager_gets_;
    WindowRequests requests_;
    farside_module_head* head_;
    bool no_locks_;
    Ref<osc::Window> engine_window_;
    bool closed_ = false;
    std::optional<int> fortran_handle_;  ///< while a refused MPI_Win_free has it hidden
};

}  // namespace farside::openmpi
