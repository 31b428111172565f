// Accumulates are atomic per element between all origins, between small and large ones, and between
// different operations. Those from one origin keep their order, whatever their sizes.
// ranks: 4
#include "test/mpi/cells.h"

enum { WIDE = 20000, ROUNDS = 40, TARGET = 0, HOT = WIDE / 2 };
static long wide[WIDE], result[WIDE];

static void fill_wide(long value) {
    for (int i = 0; i < WIDE; i++) wide[i] = value;
}

static void add_by_compare_and_swap(const Cells* cells) {
    for (long guess = 0, found = 0;; guess = found) {
        const long next = guess + 1;
        MPI_Compare_and_swap(&next, &guess, &found, MPI_LONG, TARGET, cell_at(cells, TARGET, HOT),
                             cells->win);
        MPI_Win_flush(TARGET, cells->win);
        if (found == guess) return;
    }
}

// Each round adds 1 to the hot cell in four ways, and takes the cell's value out and puts it back.
// Any two of them that overlap lose or double a contribution.
static void mix_operations(void) {
    Cells cells = open_cells(WIDE);
    const MPI_Aint first = cell_at(&cells, TARGET, 0);
    MPI_Datatype alternate;
    MPI_Type_vector(WIDE / 2, 1, 2, MPI_LONG, &alternate);
    MPI_Type_commit(&alternate);
    fill_wide(1);

    MPI_Win_lock_all(0, cells.win);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Accumulate(wide, WIDE, MPI_LONG, TARGET, first, WIDE, MPI_LONG, MPI_SUM, cells.win);
        fetch_cell(&cells, TARGET, HOT, MPI_SUM, 1);
        MPI_Get_accumulate(wide, WIDE / 2, MPI_LONG, result, WIDE / 2, MPI_LONG, TARGET, first, 1,
                           alternate, MPI_SUM, cells.win);
        add_by_compare_and_swap(&cells);
        const long taken = fetch_cell(&cells, TARGET, HOT, MPI_REPLACE, 0);
        fetch_cell(&cells, TARGET, HOT, MPI_BOR, 0);
        fetch_cell(&cells, TARGET, HOT, MPI_SUM, taken);
    }
    MPI_Win_unlock_all(cells.win);

    local_begin(cells.win);
    for (int i = 0; rank == TARGET && i < WIDE; i++) {
        EQ(cells.mine[i], ranks * ROUNDS * (i == HOT ? 4 : 2 - i % 2));
    }
    local_end(cells.win);
    MPI_Type_free(&alternate);
    close_cells(&cells);
}

// No flush between these: each result shows exactly the operations before it.
static void keep_order(void) {
    static long threes[WIDE];
    const long five = 5, two = 2, zero = 0, thirteen = 13;
    const int peer = (rank + 1) % ranks;
    Cells cells = open_cells(WIDE);
    const MPI_Aint first = cell_at(&cells, peer, 0), last = cell_at(&cells, peer, WIDE - 1);
    for (int i = 0; i < WIDE; i++) threes[i] = 3;
    fill_wide(1);

    for (int round = 0; round < 5; round++) {
        long after_replace = -1, before_swap = -1, at_end = -1;
        MPI_Win_lock(MPI_LOCK_SHARED, peer, 0, cells.win);
        MPI_Accumulate(wide, WIDE, MPI_LONG, peer, first, WIDE, MPI_LONG, MPI_REPLACE, cells.win);
        MPI_Fetch_and_op(&five, &after_replace, MPI_LONG, peer, last, MPI_REPLACE, cells.win);
        MPI_Accumulate(&two, 1, MPI_LONG, peer, last, 1, MPI_LONG, MPI_PROD, cells.win);
        MPI_Get_accumulate(threes, WIDE, MPI_LONG, result, WIDE, MPI_LONG, peer, first, WIDE,
                           MPI_LONG, MPI_SUM, cells.win);
        MPI_Compare_and_swap(&zero, &thirteen, &before_swap, MPI_LONG, peer, last, cells.win);
        MPI_Fetch_and_op(NULL, &at_end, MPI_LONG, peer, last, MPI_NO_OP, cells.win);
        MPI_Win_unlock(peer, cells.win);

        EQ(after_replace, 1);
        for (int i = 0; i < WIDE; i++) EQ(result[i], i == WIDE - 1 ? 10 : 1);
        EQ(before_swap, 13);
        EQ(at_end, 0);
    }
    close_cells(&cells);
}

int main(void) {
    start(4, MPI_THREAD_SINGLE);
    for (flavor = 0; flavor < ALL_FLAVORS; flavor++) {
        mix_operations();
        keep_order();
    }
    return finish();
}
