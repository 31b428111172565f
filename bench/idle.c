/* Measures what the progress thread costs when no operation arrives.
 *
 *   mpirun -np 2 ./idle
 *
 * Prints "STATE PERCENT" per line: the share of a core that rank 0's other threads use while the
 * rank computes, and while it polls in MPI. */
#include "timing.h"

static double cpu_seconds(clockid_t clock) {
    struct timespec t;
    clock_gettime(clock, &t);
    return (double)t.tv_sec + 1e-9 * (double)t.tv_nsec;
}

static double other_threads_seconds(void) {
    return cpu_seconds(CLOCK_PROCESS_CPUTIME_ID) - cpu_seconds(CLOCK_THREAD_CPUTIME_ID);
}

static void measure(const char* state, int polls, int rank) {
    const double seconds = 1;
    const double before = other_threads_seconds();
    for (const double end = now() + seconds; now() < end;) {
        int found = 0;
        if (polls) MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    }
    const double used = other_threads_seconds() - before; /* two clocks: it may be just below 0 */
    if (rank == 0) printf("%s %.2f\n", state, used > 0 ? 100 * used / seconds : 0);
}

int main(int argc, char** argv) {
    int rank = 0;
    long word = 0;
    const long one = 1;
    MPI_Win win;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Win_create(&word, sizeof word, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_fence(0, win);
    MPI_Put(&one, 1, MPI_LONG, 1 - rank, 0, 1, MPI_LONG, win);
    MPI_Win_fence(0, win);
    expect((double)word, 1);

    measure("computing", 0, rank);
    measure("polling", 1, rank);

    MPI_Win_free(&win);
    MPI_Finalize();
    return 0;
}
