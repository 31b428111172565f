// Attached memory from MPI_Alloc_mem may be reached by load and store, and then an operation on two
// regions at once is not. Neither overtakes the other, and a detach ends both.
// ranks: 2
#include "test/mpi/check.h"

enum { HALF = 512, ROUNDS = 200 };

int main(void) {
    start(2, MPI_THREAD_SINGLE);
    MPI_Win win;
    long* memory = NULL;
    MPI_Aint mine, theirs;
    const int peer = 1 - rank;
    memory = alloc_shared(sizeof(long[2 * HALF]));
    memset(memory, 0, sizeof(long[2 * HALF]));
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_attach(win, memory + HALF, sizeof(long[HALF]));
    MPI_Win_attach(win, memory, sizeof(long[HALF]));
    MPI_Get_address(memory + HALF, &mine);
    MPI_Sendrecv(&mine, 1, MPI_AINT, peer, 0, &theirs, 1, MPI_AINT, peer, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);

    const long one = 1;
    MPI_Win_lock_all(0, win);
    for (long round = 0; round < ROUNDS; round++) {
        const long both[] = {round, 10 * round};
        long seen = -1;
        MPI_Accumulate(both, 2, MPI_LONG, peer, theirs - 8, 2, MPI_LONG, MPI_REPLACE, win);
        MPI_Fetch_and_op(&one, &seen, MPI_LONG, peer, theirs, MPI_SUM, win);
        MPI_Win_flush(peer, win);
        EQ(seen, 10 * round);
        MPI_Fetch_and_op(&one, &seen, MPI_LONG, peer, theirs - 8, MPI_SUM, win);
        MPI_Win_flush(peer, win);
        EQ(seen, round);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_detach(win, memory + HALF);
    MPI_Barrier(MPI_COMM_WORLD);

    const int issued = MPI_Put(&one, 1, MPI_LONG, peer, theirs, 1, MPI_LONG, win);
    EQ(class_of(issued != MPI_SUCCESS ? issued : MPI_Win_flush(peer, win)), MPI_ERR_RMA_RANGE);
    EQ(MPI_Put(&one, 1, MPI_LONG, peer, theirs - 8, 1, MPI_LONG, win), MPI_SUCCESS);
    EQ(MPI_Win_unlock_all(win), MPI_SUCCESS);
    MPI_Win_free(&win);
    EQ(memory[HALF - 1], 1);
    EQ(memory[HALF], 10 * (ROUNDS - 1) + 1);
    MPI_Free_mem(memory);
    return finish();
}
