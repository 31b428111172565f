// Flush_local releases the origin buffer; flush and unlock complete at the target, so a third
// rank then sees the data. An exclusive lock shuts out both exclusive and shared holders.
// ranks: 3
#include "test/mpi/check.h"

enum { CELLS = 1 << 18, ROUNDS = 15 };
static int buffer[CELLS];

int main(void) {
    start(3, MPI_THREAD_SINGLE);
    for (flavor = 0; flavor < FLAVORS; flavor++) {
        MPI_Win win;
        int *mem = make_window(sizeof buffer, sizeof(int), MPI_COMM_WORLD, &win), pair[2];
        for (int by_unlock = 0; by_unlock < 2; by_unlock++) {
            if (rank == 0) {
                for (int i = 0; i < CELLS; i++) buffer[i] = i + by_unlock + 2 * flavor;
                MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win);
                MPI_Put(buffer, CELLS, MPI_INT, 1, 0, CELLS, MPI_INT, win);
                MPI_Win_flush_local(1, win);
                memset(buffer, 0xFF, sizeof buffer);
                if (by_unlock)
                    MPI_Win_unlock(1, win);
                else
                    MPI_Win_flush(1, win);
                MPI_Send(NULL, 0, MPI_INT, 2, 0, MPI_COMM_WORLD);
            } else if (rank == 2) {
                MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
                MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win);
                MPI_Get(buffer, CELLS, MPI_INT, 1, 0, CELLS, MPI_INT, win);
                MPI_Win_unlock(1, win);
                for (int i = 0; i < CELLS; i++) EQ(buffer[i], i + by_unlock + 2 * flavor);
            }
            MPI_Barrier(MPI_COMM_WORLD);
            if (rank == 0 && !by_unlock) MPI_Win_unlock(1, win);
        }
        local_begin(win);
        mem[0] = mem[1] = 0;
        local_end(win);
        for (int round = 0; round < ROUNDS; round++) {
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
            MPI_Get(pair, 2, MPI_INT, 1, 0, 2, MPI_INT, win);
            MPI_Win_flush(1, win);
            pair[0]++, pair[1]++;
            MPI_Put(&pair[0], 1, MPI_INT, 1, 0, 1, MPI_INT, win);
            MPI_Win_flush(1, win);
            MPI_Put(&pair[1], 1, MPI_INT, 1, 1, 1, MPI_INT, win);
            MPI_Win_unlock(1, win);
            MPI_Win_lock_all(0, win);
            MPI_Get(pair, 2, MPI_INT, 1, 0, 2, MPI_INT, win);
            MPI_Win_unlock_all(win);
            EQ(pair[0], pair[1]);
        }
        local_begin(win);
        if (rank == 1) EQ(mem[0], 3 * ROUNDS), EQ(mem[1], 3 * ROUNDS);
        local_end(win);
        free_window(mem, &win);
    }
    return finish();
}
