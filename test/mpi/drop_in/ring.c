// ring farside|mpi [shared|short]: each rank puts to the next, in a window that that stack must
// serve. With `short` the ranks have few descriptors to spare, and the last keeps the others
// waiting for 3 s.
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "test/mpi/check.h"

static void use_up_descriptors(void) {
    int highest = 1023;
    while (fcntl(highest, F_GETFD) < 0) highest--;
    while (open("/dev/null", O_RDONLY) < highest) continue;
    const struct rlimit limit = {highest + 5, highest + 5};
    EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

int main(int count, char** arguments) {
    start(ANY_RANKS, MPI_THREAD_SINGLE);
    const char* mode = count > 2 ? arguments[2] : "";
    for (int round = 0; round < 2; round++) {
        MPI_Win win;
        int* cell = NULL;
        (strcmp(mode, "shared") == 0 ? MPI_Win_allocate_shared : MPI_Win_allocate)(
            sizeof(int), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &cell, &win);
        EQ(is_farsides(win), count < 2 || strcmp(arguments[1], "farside") == 0);
        MPI_Win_fence(0, win);
        MPI_Put(&rank, 1, MPI_INT, (rank + 1) % ranks, 0, 1, MPI_INT, win);
        if (round == 1 && strcmp(mode, "short") == 0) {
            MPI_Allreduce(MPI_IN_PLACE, &failures, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
            use_up_descriptors();
            if (rank == ranks - 1) sleep(3);
        }
        MPI_Win_fence(0, win);
        EQ(*cell, (rank + ranks - 1) % ranks);
        MPI_Win_free(&win);
    }
    return finish();
}
