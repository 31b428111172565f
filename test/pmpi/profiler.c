// A profiler, as far as the front can tell.
#include <mpi.h>
#include <stdio.h>

static int fences;

__attribute__((visibility("default"))) int MPI_Win_fence(int assertions, MPI_Win win) {
    ++fences;
    return PMPI_Win_fence(assertions, win);
}

__attribute__((visibility("default"))) int MPI_Finalize(void) {
    printf("fences seen: %d\n", fences);
    return PMPI_Finalize();
}
