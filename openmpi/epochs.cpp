// The synchronisation calls.

#include "openmpi/arguments.hpp"
#include "openmpi/entries.h"
#include "openmpi/errors.hpp"
#include "openmpi/shortcuts.hpp"
#include "openmpi/window.hpp"

using namespace farside;
using namespace farside::openmpi;

namespace {

osc::Assertions assertions_of(int bits) {
    return {.no_check = (bits & MPI_MODE_NOCHECK) != 0,
            .no_precede = (bits & MPI_MODE_NOPRECEDE) != 0,
            .no_succeed = (bits & MPI_MODE_NOSUCCEED) != 0};
}

/// The window, for a call that ends an epoch.
osc::Window& ending_epoch(MPI_Win win) {
    Window::of(win).recover();
    return engine_window(win);
}

/// The window, for a call that locks it.
osc::Window& locking(MPI_Win win) {
    if (Window::of(win).no_locks()) {
        refuse(MPI_ERR_RMA_SYNC, "the window can't be locked, because its info has no_locks");
    }
    return engine_window(win);
}

}  // namespace

int farside_fence(int assertions, MPI_Win win) {
    return guarded(win, [&] {
        ending_epoch(win).fence(assertions_of(assertions));
    });
}

int farside_post(MPI_Group group, int assertions, MPI_Win win) {
    return guarded(win, [&] {
        const WindowRanks origins(group, Window::of(win).ranks());
        engine_window(win).post(origins.get(), assertions_of(assertions));
    });
}

int farside_start(MPI_Group group, int assertions, MPI_Win win) {
    return guarded(win, [&] {
        const WindowRanks targets(group, Window::of(win).ranks());
        engine_window(win).start(targets.get(), assertions_of(assertions));
    });
}

int farside_complete(MPI_Win win) {
    return guarded(win, [&] { ending_epoch(win).complete(); });
}

int farside_wait(MPI_Win win) {
    return guarded(win, [&] { ending_epoch(win).wait(); });
}

int farside_test(MPI_Win win, int* flag) {
    return guarded(win, [&] {
        if (!flag) refuse(MPI_ERR_ARG, "the flag's address is null");
        *flag = ending_epoch(win).test() ? 1 : 0;
    });
}

int general::lock(int kind, int rank, int assertions, MPI_Win win) {
    if (rank == MPI_PROC_NULL) return MPI_SUCCESS;
    return guarded(win, [&] {
        locking(win).lock(lock_kind_of(kind), rank, assertions_of(assertions));
    });
}

int general::unlock(int rank, MPI_Win win) {
    if (rank == MPI_PROC_NULL) return MPI_SUCCESS;
    return guarded(win, [&] { ending_epoch(win).unlock(rank); });
}

int farside_lock_all(int assertions, MPI_Win win) {
    return guarded(win, [&] {
        locking(win).lock_all(assertions_of(assertions));
    });
}

int farside_unlock_all(MPI_Win win) {
    return guarded(win, [&] { ending_epoch(win).unlock_all(); });
}

int farside_sync(MPI_Win win) {
    return guarded(win, [&] { engine_window(win).sync(); });
}

int general::flush(int rank, MPI_Win win) {
    if (rank == MPI_PROC_NULL) [[unlikely]]
        return MPI_SUCCESS;
    return guarded(win, [&] { engine_window(win).flush(rank); });
}

int general::flush_all(MPI_Win win) {
    return guarded(win, [&] { engine_window(win).flush_all(); });
}

int general::flush_local(int rank, MPI_Win win) {
    if (rank == MPI_PROC_NULL) [[unlikely]]
        return MPI_SUCCESS;
    return guarded(win, [&] { engine_window(win).flush_local(rank); });
}

int general::flush_local_all(MPI_Win win) {
    return guarded(win, [&] { engine_window(win).flush_local_all(); });
}
