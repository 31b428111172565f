// Rank 0 keeps a shared lock until rank 2 has finished 1,000 short shared epochs. Rank 1 waits for
// an exclusive lock meanwhile. The epochs must take a time in proportion to their number.
// ranks: 3
#include <unistd.h>

#include "test/mpi/check.h"

int main(void) {
    start(3, MPI_THREAD_SINGLE);
    MPI_Win win;
    long *base = make_window(sizeof(long), sizeof(long), MPI_COMM_WORLD, &win), value = 0;
    if (rank == 0) MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        MPI_Recv(NULL, 0, MPI_INT, 2, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Win_unlock(0, win);
    } else if (rank == 1) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        MPI_Put(&value, 1, MPI_LONG, 0, 0, 1, MPI_LONG, win);
        MPI_Win_unlock(0, win);
    } else {
        usleep(300000);
        const double began = MPI_Wtime();
        int epochs = 0;
        for (; epochs < 1000 && MPI_Wtime() - began < 15; epochs++) {
            MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
            MPI_Get(&value, 1, MPI_LONG, 0, 0, 1, MPI_LONG, win);
            MPI_Win_unlock(0, win);
        }
        EQ(epochs, 1000);
        MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
    }
    free_window(base, &win);
    return finish();
}
