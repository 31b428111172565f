// Any number of disjoint regions may be attached to a dynamic window. The standard lets attach
// fail when resources run out; this case holds that 300 regions of 8 bytes are not that.
// ranks: 2
#include "test/mpi/check.h"

enum { REGIONS = 300, STRIDE = 2048 };
static int64_t pool[REGIONS * STRIDE];

int main(void) {
    start(2, MPI_THREAD_SINGLE);
    MPI_Win win;
    MPI_Aint mine[REGIONS] = {0}, theirs[REGIONS];
    int64_t values[REGIONS];
    int peer = 1 - rank, attached = 0, usable;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    for (; attached < REGIONS; attached++) {
        if (MPI_Win_attach(win, &pool[attached * STRIDE], 8) != MPI_SUCCESS) break;
        MPI_Get_address(&pool[attached * STRIDE], &mine[attached]);
    }
    EQ(attached, REGIONS);
    MPI_Win_set_errhandler(win, MPI_ERRORS_ARE_FATAL);
    MPI_Allreduce(&attached, &usable, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    MPI_Sendrecv(mine, REGIONS, MPI_AINT, peer, 0, theirs, REGIONS, MPI_AINT, peer, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Win_lock(MPI_LOCK_SHARED, peer, 0, win);
    for (int i = 0; i < usable; i++) {
        values[i] = 1000 * (rank + 1) + i;
        MPI_Put(&values[i], 1, MPI_INT64_T, peer, theirs[i], 1, MPI_INT64_T, win);
    }
    MPI_Win_unlock(peer, win);
    local_begin(win);
    for (int i = 0; i < usable; i++) EQ(pool[i * STRIDE], 1000 * (peer + 1) + i);
    local_end(win);
    for (int i = 0; i < attached; i++) MPI_Win_detach(win, &pool[i * STRIDE]);
    MPI_Win_free(&win);
    return finish();
}
