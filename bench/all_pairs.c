// Every rank puts one word to every other, in a window on the heap. Prints how many MiB of shared
// memory the machine gained by that, how many of address space rank 0 did, and the seconds it took.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static double mib_in(const char* path, const char* key) {
    char line[256];
    double kib = 0;
    FILE* file = fopen(path, "r");
    while (file && fgets(line, sizeof line, file)) {
        if (strncmp(line, key, strlen(key)) == 0) kib = strtod(line + strlen(key), NULL);
    }
    if (file) (void)fclose(file);
    return kib / 1024;
}

int main(void) {
    int rank = 0, ranks = 0;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    long* words = calloc(ranks, sizeof(long));
    const long mine = rank;
    MPI_Barrier(MPI_COMM_WORLD);
    const double shared = mib_in("/proc/meminfo", "Shmem:"),
                 mapped = mib_in("/proc/self/status", "VmSize:");
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = MPI_Wtime();

    MPI_Win win;
    MPI_Win_create(words, ranks * (MPI_Aint)sizeof(long), sizeof(long), MPI_INFO_NULL,
                   MPI_COMM_WORLD, &win);
    MPI_Win_fence(0, win);
    for (int to = 0; to < ranks; to++) MPI_Put(&mine, 1, MPI_LONG, to, rank, 1, MPI_LONG, win);
    MPI_Win_fence(0, win);
    for (int from = 0; from < ranks; from++) {
        if (words[from] != from) MPI_Abort(MPI_COMM_WORLD, 1);
    }
    if (rank == 0) {
        printf("%.1f %.0f %.2f\n", mib_in("/proc/meminfo", "Shmem:") - shared,
               mib_in("/proc/self/status", "VmSize:") - mapped, MPI_Wtime() - start);
    }
    MPI_Win_free(&win);
    free(words);
    return MPI_Finalize();
}
