#include "pmpi/host/shadows.hpp"

#include <atomic>
#include <mutex>

#include "opal/error.hpp"
#include "pmpi/host/stock.hpp"

namespace farside::pmpi {
namespace {

std::mutex shadow_mutex;  // making one is a collective call on `alone`
MPI_Comm alone = MPI_COMM_NULL;
std::atomic<int> shadows = 0;

/// In MPICH's family each takes a context id, of which there may be 2,048, and a window that finds
/// none crashes. A communicator fails cleanly.
bool has_room_for_shadow() {
#ifndef OPEN_MPI
    MPI_Comm trial = MPI_COMM_NULL;
    if (shadows > 64)
        return PMPI_Comm_dup(alone, &trial) == MPI_SUCCESS && PMPI_Comm_free(&trial) == MPI_SUCCESS;
#endif
    return true;
}

}  // namespace

MPI_Win make_shadow() {
    const std::lock_guard guard(shadow_mutex);
    // A split, because a duplicate would run the program's callbacks for copying attributes.
    if (alone == MPI_COMM_NULL && PMPI_Comm_split(MPI_COMM_SELF, 0, 0, &alone) == MPI_SUCCESS)
        PMPI_Comm_set_errhandler(alone, MPI_ERRORS_RETURN);
    MPI_Win shadow = MPI_WIN_NULL;
    void* base = nullptr;
    if (!has_room_for_shadow() || FARSIDE_STOCK(PMPI_Win_allocate)(0, 1, MPI_INFO_NULL, alone,
                                                                   &base, &shadow) != MPI_SUCCESS) {
        fail(Status::no_memory, "the MPI has no handle for it, with ", shadows.load(),
             " windows open. Free some.");
    }
    ++shadows;
    return shadow;
}

int free_shadow(MPI_Win shadow) {
    const int code = FARSIDE_STOCK(PMPI_Win_free)(&shadow);
    if (code == MPI_SUCCESS) --shadows;
    return code;
}

MPI_Comm quiet_communicator() noexcept { return alone; }

void stop_shadows() noexcept {
    if (alone != MPI_COMM_NULL) PMPI_Comm_free(&alone);
}

}  // namespace farside::pmpi
