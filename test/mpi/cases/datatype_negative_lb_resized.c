// RMA follows the type map on both sides: entries may lie before the given displacement, a
// resized extent (even a negative one) sets the stride, and the gaps stay untouched.
// ranks: 2
#include "test/mpi/check.h"

enum { CELLS = 19, ITEMS = 8 };
static int cell_of(int item) { return item / 2 * 5 + item % 2 * 3; }

static void expect(const int* cells, int owner, int factor) {
    int want[CELLS];
    for (int i = 0; i < CELLS; i++) want[i] = -1;
    for (int k = 0; k < ITEMS; k++) want[cell_of(k)] = factor * (100 * owner + k + 1);
    for (int i = 0; i < CELLS; i++) EQ(cells[i], want[i]);
}

int main(void) {
    start(2, MPI_THREAD_SINGLE);
    const MPI_Aint word = sizeof(int);
    int peer = 1 - rank, offsets[2] = {-2, 1};
    MPI_Datatype pair, spaced, backward;
    MPI_Type_create_indexed_block(2, 1, offsets, MPI_INT, &pair);
    MPI_Type_create_resized(pair, -2 * word, 5 * word, &spaced);
    MPI_Type_create_resized(MPI_INT, 0, -word, &backward);
    MPI_Type_commit(&spaced);
    MPI_Type_commit(&backward);
    for (flavor = 0; flavor < FLAVORS; flavor++) {
        MPI_Win win;
        int* mem = make_window(CELLS * word, word, MPI_COMM_WORLD, &win);
        int dense[ITEMS], sparse[CELLS], fetched[CELLS], reversed[ITEMS] = {0};
        for (int i = 0; i < CELLS; i++) mem[i] = sparse[i] = fetched[i] = -1;
        for (int k = 0; k < ITEMS; k++) dense[k] = sparse[cell_of(k)] = 100 * rank + k + 1;
        MPI_Win_fence(0, win);
        MPI_Put(dense, ITEMS, MPI_INT, peer, 2, 4, spaced, win);
        MPI_Win_fence(0, win);
        expect(mem, peer, 1);
        MPI_Win_fence(0, win);
        MPI_Accumulate(sparse + 2, 4, spaced, peer, 2, 4, spaced, MPI_SUM, win);
        MPI_Win_fence(0, win);
        expect(mem, peer, 2);
        MPI_Win_fence(0, win);
        MPI_Get_accumulate(dense, ITEMS, MPI_INT, fetched + 2, 4, spaced, peer, 2, 4, spaced,
                           MPI_SUM, win);
        MPI_Win_fence(0, win);
        expect(fetched, rank, 2);
        expect(mem, peer, 3);
        MPI_Get(reversed + ITEMS - 1, ITEMS, backward, peer, 2, 4, spaced, win);
        MPI_Win_fence(0, win);
        for (int k = 0; k < ITEMS; k++) EQ(reversed[ITEMS - 1 - k], 3 * dense[k]);
        free_window(mem, &win);
    }
    MPI_Type_free(&pair);
    MPI_Type_free(&spaced);
    MPI_Type_free(&backward);
    return finish();
}
