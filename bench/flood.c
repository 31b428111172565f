/* Measures time and memory when very many operations precede one flush.
 *
 *   mpirun -np 2 ./flood
 *
 * Prints "OPERATIONS SECONDS KIB" per line; the last is the larger rank's peak resident size. */
#include <sys/resource.h>

#include "timing.h"

enum { WORDS = 1024, TARGET = 1 };

int main(int argc, char** argv) {
    static double window[WORDS];
    const double one = 1;
    double issued = 0;
    int rank = 0;
    MPI_Win win;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Win_create(window, sizeof window, sizeof(double), MPI_INFO_NULL, MPI_COMM_WORLD, &win);

    MPI_Win_lock_all(0, win);
    for (long operations = 1000L * WORDS; operations <= 100000L * WORDS; operations *= 10) {
        double seconds = now();
        for (long i = 0; rank == 0 && i < operations; i++) {
            MPI_Accumulate(&one, 1, MPI_DOUBLE, TARGET, i % WORDS, 1, MPI_DOUBLE, MPI_SUM, win);
        }
        MPI_Win_flush(TARGET, win);
        seconds = now() - seconds;
        issued += (double)operations / WORDS;

        struct rusage usage;
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Win_sync(win);
        if (rank == TARGET) expect(window[0], issued);
        getrusage(RUSAGE_SELF, &usage);
        MPI_Allreduce(MPI_IN_PLACE, &usage.ru_maxrss, 1, MPI_LONG, MPI_MAX, MPI_COMM_WORLD);
        if (rank == 0) printf("%ld %.3f %ld\n", operations, seconds, usage.ru_maxrss);
    }
    MPI_Win_unlock_all(win);

    MPI_Win_free(&win);
    MPI_Finalize();
    return 0;
}
