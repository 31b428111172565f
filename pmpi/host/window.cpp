// A window's life behind its shadow.

#include "pmpi/host/window.hpp"

#include <climits>
#include <numeric>

#include "mpi/entries/entries.hpp"
#include "mpi/errors.hpp"
#include "mpi/window/table.hpp"
#include "pmpi/host/shadows.hpp"

namespace farside {
namespace pmpi {

Window::Window(MPI_Win shadow, MPI_Comm comm, mpi::Hints hints)
    : mpi::Window(shadow, std::move(hints)) {
    PMPI_Comm_group(comm, &group_);
}

Window::~Window() {
    if (mpi::host::is_running()) PMPI_Group_free(&group_);
}

void Window::translate(MPI_Group group, std::span<int> ranks) {
    std::vector<int> members(ranks.size());
    std::iota(members.begin(), members.end(), 0);
    if (!ranks.empty())
        PMPI_Group_translate_ranks(group, static_cast<int>(ranks.size()), members.data(), group_,
                                   ranks.data());
}

}  // namespace pmpi

namespace mpi::host {

std::optional<int> create_window(const Creation& call) {
    osc::WindowConfig config{.flavor = flavor_of(call.flavor),
                             .size = static_cast<std::size_t>(call.size),
                             .displacement_unit = static_cast<std::uint32_t>(
                                 std::clamp<MPI_Aint>(call.displacement_unit, INT_MIN, INT_MAX))};
    if (call.flavor == MPI_WIN_FLAVOR_CREATE) config.base = call.base;
    InfoValue value;
    quiet_communicator();  // its lock comes before the one under which the engine starts
    MPI_Win shadow = MPI_WIN_NULL;
    const auto [made, error_class] = Window::create(
        call.comm, config, [&](const char* key) { return look_up(call.info, key, value); },
        [&](Hints hints) {
            if (call.displacement_unit > INT_MAX)
                fail(Status::unsupported, "its displacement unit is over ", INT_MAX, ".");
            shadow = pmpi::make_shadow();
            return make<pmpi::Window>(shadow, call.comm, std::move(hints));
        });
    if (!made) {
        if (shadow != MPI_WIN_NULL) pmpi::free_shadow(shadow);
        return error_class == MPI_SUCCESS ? std::nullopt : std::optional(error_class);
    }
    const bool is_created = call.flavor == MPI_WIN_FLAVOR_CREATE;
    void* memory = is_created ? call.base : made->engine().local_segment().base;
    static_cast<pmpi::Window&>(*made).attributes = {
        memory, call.size, static_cast<int>(call.displacement_unit), call.flavor};
    if (!is_created && call.base) *static_cast<void**>(call.base) = memory;
    *call.win = shadow;
    return MPI_SUCCESS;
}

/// Freeing the shadow runs the program's callbacks for its attributes. Open MPI runs them last,
/// when the other ranks are done with the memory, and MPICH first, when the window still works.
int free_window(Window& window, MPI_Win* win) {
    const auto close = [&] { return guarded(Call::free, window, [&] { window.close(); }); };
#ifdef OPEN_MPI
    const bool closes_first = true;
#else
    bool closes_first = true;
    guarded(Call::free, window, [&] {
        closes_first = !window.has_fatal_errors() && window.engine().has_open_epoch();
        if (!closes_first) window.outlive_handle();
    });
#endif
    if (const int code = closes_first ? close() : MPI_SUCCESS; code != MPI_SUCCESS)
        return raise(*win, code, "MPI_Win_free");
    if (const int code = pmpi::free_shadow(*win); code != MPI_SUCCESS) return code;
    const int code = close();
    if (code != MPI_SUCCESS && window.has_fatal_errors()) PMPI_Abort(quiet_communicator(), code);
    window_table::remove(window);
    *win = MPI_WIN_NULL;
    return code;
}

int raise(MPI_Win win, int error_class, const char* /*call*/) {
    PMPI_Win_call_errhandler(win, error_class);
    return error_class;
}

}  // namespace mpi::host
}  // namespace farside
