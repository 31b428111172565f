// refused_window BYTES
//
// The last rank allocates a window of BYTES, which must fail with MPI_ERR_NO_MEM on every rank. A
// small window must work afterwards.
#include "test/mpi/cells.h"

int main(int count, char** arguments) {
    start(ANY_RANKS, MPI_THREAD_SINGLE);
    const MPI_Aint bytes = rank == ranks - 1 && count > 1 ? strtol(arguments[1], NULL, 0) : 8;
    MPI_Win win;
    void* base = NULL;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    EQ(class_of(MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win)),
       MPI_ERR_NO_MEM);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);

    for (flavor = 0; flavor < ALL_FLAVORS; flavor++) {
        Cells cells = open_cells(1 << 14);
        MPI_Win_lock_all(0, cells.win);
        fetch_cell(&cells, ranks - 1, 0, MPI_SUM, 1);
        MPI_Barrier(MPI_COMM_WORLD);
        EQ(read_cell(&cells, ranks - 1, 0), ranks);
        MPI_Win_unlock_all(cells.win);
        close_cells(&cells);
    }
    return finish();
}
