#include "test/mpi/layered/library.h"

#include <unistd.h>

void shmem_int_p(MPI_Win win, int value, int rank) { put_int(win, value, rank); }

void shmem_wait_until(MPI_Win win, int rank) {
    for (int value = 0; value == 0; usleep(1000)) {
        MPI_Fetch_and_op(NULL, &value, MPI_INT, rank, 0, MPI_NO_OP, win);
        MPI_Win_flush(rank, win);  // @library_poll
    }
}
