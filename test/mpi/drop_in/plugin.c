// plugin LIBRARY: loads a library, puts, and closes it, again and again. Each load must start
// afresh.
#include <dlfcn.h>

#include "test/mpi/check.h"

int main(int count, char** arguments) {
    start(ANY_RANKS, MPI_THREAD_SINGLE);
    EQ(count, 2);
    MPI_Win win;
    int* cell = NULL;
    MPI_Win_allocate(sizeof(int), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &cell, &win);
    for (int round = 0; round < 100; round++) {
        void* library = dlopen(arguments[1], RTLD_NOW);
        int (*count_calls)(void) = dlsym(library, "count");
        EQ(count_calls(), 1);
        MPI_Win_fence(0, win);
        MPI_Put(&round, 1, MPI_INT, (rank + 1) % ranks, 0, 1, MPI_INT, win);
        MPI_Win_fence(0, win);
        EQ(*cell, round);
        dlclose(library);
    }
    MPI_Win_free(&win);
    return finish();
}
