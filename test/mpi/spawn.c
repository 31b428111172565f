// A parent that already has a window spawns workers, merges with them, and makes windows of each
// static flavor and a shared one. Then it does the same with new workers.
#include "test/mpi/check.h"

static void work_together(MPI_Comm others, int is_worker) {
    MPI_Comm all;
    int me = 0;
    int size = 0;
    MPI_Intercomm_merge(others, is_worker, &all);
    MPI_Comm_rank(all, &me);
    MPI_Comm_size(all, &size);
    for (flavor = 0; flavor <= FLAVORS; flavor++) {
        MPI_Win win;
        int* cell = NULL;
        if (flavor < FLAVORS) cell = make_window(sizeof *cell, 1, all, &win);
        if (flavor == FLAVORS)
            MPI_Win_allocate_shared(sizeof *cell, 1, MPI_INFO_NULL, all, &cell, &win);
        MPI_Win_fence(0, win);
        MPI_Put(&me, 1, MPI_INT, (me + 1) % size, 0, 1, MPI_INT, win);
        MPI_Win_fence(0, win);
        EQ(*cell, (me + size - 1) % size);
        free_window(cell, &win);
    }
    MPI_Allreduce(MPI_IN_PLACE, &failures, 1, MPI_INT, MPI_MAX, all);
    MPI_Comm_free(&all);
    MPI_Comm_disconnect(&others);
}

int main(int count, char** arguments) {
    (void)count;
    MPI_Comm others;
    start(ANY_RANKS, MPI_THREAD_SINGLE);
    MPI_Comm_get_parent(&others);
    if (others != MPI_COMM_NULL) {
        work_together(others, 1);
        return MPI_Finalize();
    }
    MPI_Win own;
    void* memory = make_window(8, 1, MPI_COMM_WORLD, &own);
    for (int workers = 1; workers <= 2; workers++) {
        MPI_Comm_spawn(arguments[0], MPI_ARGV_NULL, workers, MPI_INFO_NULL, 0, MPI_COMM_WORLD,
                       &others, MPI_ERRCODES_IGNORE);
        work_together(others, 0);
    }
    flavor = ALLOCATE;
    free_window(memory, &own);
    return finish();
}
