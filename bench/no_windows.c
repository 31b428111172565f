/* A program that makes no window.
 *
 *   mpirun -np 2 ./no_windows
 *
 * Prints "init NANOSECONDS", the time in MPI_Init, and "barrier NANOSECONDS". */
#include "timing.h"

static void barrier(void) { MPI_Barrier(MPI_COMM_WORLD); }

int main(int argc, char** argv) {
    int rank = 0;
    const double start = now();
    MPI_Init(&argc, &argv);
    const double init = 1e9 * (now() - start);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const double nanoseconds = time_action(barrier, 0.002);
    if (rank == 0) printf("init %.0f\nbarrier %.1f\n", init, nanoseconds);
    MPI_Finalize();
    return 0;
}
