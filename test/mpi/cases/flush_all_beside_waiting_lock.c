// One thread waits for a lock that is released only after another thread's MPI_Win_flush_all.
// ranks: 3
#include <pthread.h>
#include <unistd.h>

#include "test/mpi/cells.h"

static void* wait_for_lock(void* window) {
    const Cells* cells = window;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, cells->win);
    EQ(read_cell(cells, 1, 0), 5);
    MPI_Win_unlock(1, cells->win);
    return NULL;
}

int main(void) {
    start(3, MPI_THREAD_MULTIPLE);
    for (flavor = 0; flavor < ALL_FLAVORS; flavor++) {
        Cells cells = open_cells(1);
        if (rank == 1) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, cells.win);
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 0) {
            pthread_t waiter;
            pthread_create(&waiter, NULL, wait_for_lock, &cells);
            usleep(50000);
            MPI_Win_lock(MPI_LOCK_SHARED, 2, 0, cells.win);
            MPI_Win_flush_all(cells.win);
            MPI_Win_unlock(2, cells.win);
            MPI_Send(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
            pthread_join(waiter, NULL);
        } else if (rank == 1) {
            MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            cells.mine[0] = 5;
            MPI_Win_unlock(1, cells.win);
        }
        close_cells(&cells);
    }
    return finish();
}
