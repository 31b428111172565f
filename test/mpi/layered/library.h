#pragma once

// A one-sided library in the manner of OSHMPI, whose calls of MPI are inline in a header.

#include <mpi.h>

void shmem_int_p(MPI_Win win, int value, int rank);
/// Returns when the first int at `rank` is no longer 0.
void shmem_wait_until(MPI_Win win, int rank);

static inline __attribute__((always_inline)) void put_int(MPI_Win win, int value, int rank) {
    MPI_Put(&value, 1, MPI_INT, rank, 1, 1, MPI_INT, win);  // @inline_put
    MPI_Win_flush(rank, win);
}
