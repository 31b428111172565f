/* Times put, get and accumulate, each with a flush, from 8 bytes to 8 MiB.
 *
 *   mpirun -np 2 ./sweep allocate|create
 *
 * Prints "OPERATION BYTES NANOSECONDS" per line. */
#include <string.h>

#include "timing.h"

enum { MAX_WORDS = 1 << 20, TARGET = 1 };

static int rank, words;
static double *ones, *fetched;
static MPI_Win win;

static void put(void) {
    if (rank == TARGET) return;
    MPI_Put(ones, words, MPI_DOUBLE, TARGET, 0, words, MPI_DOUBLE, win);
    MPI_Win_flush(TARGET, win);
}

static void get(void) {
    if (rank == TARGET) return;
    fetched[words - 1] = 0;
    MPI_Get(fetched, words, MPI_DOUBLE, TARGET, 0, words, MPI_DOUBLE, win);
    MPI_Win_flush(TARGET, win);
    expect(fetched[words - 1], 1);
}

static void accumulate(void) {
    if (rank == TARGET) return;
    MPI_Accumulate(ones, words, MPI_DOUBLE, TARGET, 0, words, MPI_DOUBLE, MPI_SUM, win);
    MPI_Win_flush(TARGET, win);
}

static void sweep(const char* name, void (*action)(void)) {
    for (words = 1; words <= MAX_WORDS; words *= 2) {
        const double nanoseconds = time_action(action, 0.002);
        if (rank == 0) printf("%s %zu %.1f\n", name, words * sizeof(double), nanoseconds);
    }
}

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const MPI_Aint bytes = MAX_WORDS * sizeof(double);
    const int allocates = argc > 1 && strcmp(argv[1], "allocate") == 0;
    double* memory = allocates ? NULL : malloc(bytes);
    if (allocates) {
        MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &win);
    } else {
        MPI_Win_create(memory, bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    }
    ones = malloc(bytes);
    fetched = malloc(bytes);
    for (int i = 0; i < MAX_WORDS; i++) ones[i] = 1;

    MPI_Win_lock_all(0, win);
    sweep("put", put);
    sweep("get", get);
    sweep("accumulate", accumulate);
    MPI_Win_unlock_all(win);

    MPI_Win_free(&win);
    if (!allocates) free(memory);
    free(ones);
    free(fetched);
    MPI_Finalize();
    return 0;
}
