// MPI_PROC_NULL stands for the lowest rank that has memory, even if this rank can't map it.
// ranks: 3
#include "test/mpi/check.h"

int main(void) {
    start(3, MPI_THREAD_SINGLE);
    char* base;
    MPI_Win win;
    MPI_Win_allocate((MPI_Aint)rank * 8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
    MPI_Aint lowest;
    MPI_Aint any;
    int unit;
    MPI_Win_shared_query(win, 1, &lowest, &unit, &base);
    MPI_Win_shared_query(win, MPI_PROC_NULL, &any, &unit, &base);
    EQ(any, lowest);
    MPI_Win_free(&win);
    return finish();
}
