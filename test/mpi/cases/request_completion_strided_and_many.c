// A completed Rget has delivered its data and a completed Rput has released its buffer, with
// no flush, for strided types too; many requests may be outstanding before the first wait.
// ranks: 2
#include "test/mpi/check.h"

enum { ITEMS = 64, MANY = 1000, CELLS = 2 * ITEMS + MANY };

int main(void) {
    start(2, MPI_THREAD_SINGLE);
    int peer = 1 - rank;
    MPI_Datatype strided;
    MPI_Type_vector(ITEMS / 4, 4, 8, MPI_INT, &strided);
    MPI_Type_commit(&strided);
    for (flavor = 0; flavor < FLAVORS; flavor++) {
        MPI_Win win;
        MPI_Request req[MANY];
        int* mem = make_window(CELLS * sizeof(int), sizeof(int), MPI_COMM_WORLD, &win);
        int fetched[2 * ITEMS] = {0}, outgoing[2 * ITEMS], single[MANY];
        local_begin(win);
        for (int i = 0; i < CELLS; i++) mem[i] = 10000 * (rank + 1) + i;
        local_end(win);
        MPI_Win_lock_all(0, win);
        MPI_Rget(fetched, 1, strided, peer, 0, 1, strided, win, req);
        MPI_Wait(req, MPI_STATUS_IGNORE);
        for (int i = 0; i < 2 * ITEMS; i++) EQ(fetched[i], i % 8 < 4 ? 10000 * (peer + 1) + i : 0);
        MPI_Win_flush(peer, win);

        for (int i = 0; i < 2 * ITEMS; i++) outgoing[i] = -i;
        MPI_Rput(outgoing, 1, strided, peer, 0, ITEMS, MPI_INT, win, req);
        MPI_Wait(req, MPI_STATUS_IGNORE);
        memset(outgoing, 0x7F, sizeof outgoing);

        for (int i = 0; i < MANY; i++) {
            single[i] = 3 * i + rank;
            MPI_Rput(&single[i], 1, MPI_INT, peer, 2 * ITEMS + i, 1, MPI_INT, win, &req[i]);
        }
        for (int i = 0; i < MANY; i++) MPI_Wait(&req[i], MPI_STATUS_IGNORE);
        memset(single, 0x7F, sizeof single);
        MPI_Win_unlock_all(win);
        local_begin(win);
        for (int i = 0; i < ITEMS; i++) EQ(mem[i], -(2 * i - i % 4));
        for (int i = 0; i < MANY; i++) EQ(mem[2 * ITEMS + i], 3 * i + peer);
        local_end(win);
        free_window(mem, &win);
    }
    MPI_Type_free(&strided);
    return finish();
}
