// Any or all ranks may expose zero bytes, with a null base. The size and the displacement unit
// that govern an access are the target's, not the origin's.
// ranks: 3
#include "test/mpi/check.h"

int main(void) {
    start(3, MPI_THREAD_SINGLE);
    MPI_Win win;
    MPI_Aint bytes = rank == 1 ? 4 * sizeof(int) : 0;
    int unit = rank == 1 ? sizeof(int) : 1;
    for (flavor = 0; flavor < FLAVORS; flavor++) {
        void* nothing = make_window(0, 1, MPI_COMM_WORLD, &win);
        int value = rank + 1, before = -1;
        MPI_Win_fence(0, win);
        MPI_Put(&value, 0, MPI_INT, (rank + 1) % 3, 0, 0, MPI_INT, win);
        MPI_Win_fence(0, win);
        free_window(nothing, &win);

        int* mem = make_window(bytes, unit, MPI_COMM_WORLD, &win);
        local_begin(win);
        for (int i = 0; rank == 1 && i < 4; i++) mem[i] = 10 * i;
        local_end(win);
        MPI_Win_lock_all(0, win);
        MPI_Fetch_and_op(&value, &before, MPI_INT, 1, rank + 1, MPI_SUM, win);
        MPI_Win_flush_all(win);
        EQ(before, 10 * (rank + 1));
        MPI_Win_unlock_all(win);
        local_begin(win);
        for (int i = 0; rank == 1 && i < 4; i++) EQ(mem[i], 11 * i);
        local_end(win);
        free_window(mem, &win);
    }
    return finish();
}
