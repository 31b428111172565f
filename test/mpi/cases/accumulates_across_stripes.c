// Accumulates of every shape are atomic with each other wherever they lie, also on elements that
// straddle the boundary between two of the target's locks.
// ranks: 3
#include "test/mpi/cells.h"

// The counters start 4 bytes into the window, so every 1024th straddles a multiple of 8 KiB.
enum { COUNT = 80 * 1024, STRADDLER = 1023, STEP = 1024, ROUNDS = 12, SINGLES = 50 };

static void add(const Cells* cells, const long* ones, int count, MPI_Aint index,
                MPI_Datatype type) {
    MPI_Accumulate(ones, count, MPI_LONG, 0, cell_at(cells, 0, index) + 4,
                   type == MPI_LONG ? count : 1, type, MPI_SUM, cells->win);
    MPI_Win_flush(0, cells->win);
}

int main(void) {
    start(3, MPI_THREAD_SINGLE);
    static long ones[COUNT], sums[COUNT];
    for (int i = 0; i < COUNT; i++) ones[i] = 1;
    MPI_Datatype upwards, few_downwards;
    MPI_Type_vector(COUNT / STEP, 1, STEP, MPI_LONG, &upwards);
    MPI_Type_vector(3, 1, -STEP, MPI_LONG, &few_downwards);
    MPI_Type_commit(&upwards);
    MPI_Type_commit(&few_downwards);

    for (flavor = 0; flavor < ALL_FLAVORS; flavor++) {
        Cells cells = open_cells(COUNT + 1);
        MPI_Win_lock_all(0, cells.win);
        for (int round = 0; round < ROUNDS; round++) {
            add(&cells, ones, COUNT, 0, MPI_LONG);
            add(&cells, ones, COUNT / STEP, STRADDLER, upwards);
            for (int single = 0; single < SINGLES; single++) {
                add(&cells, ones, 3, STRADDLER + 2 * STEP, few_downwards);
                add(&cells, ones, 1, STRADDLER, MPI_LONG);
            }
        }
        MPI_Win_unlock_all(cells.win);
        local_begin(cells.win);
        memcpy(sums, (char*)cells.mine + 4, sizeof sums);
        local_end(cells.win);
        for (int i = 0; rank == 0 && i < COUNT; i++) {
            const int extra =
                i % STEP != STRADDLER ? 0 : 1 + SINGLES * ((i < 3 * STEP) + (i < STEP));
            EQ(sums[i], ranks * ROUNDS * (1 + extra));
        }
        close_cells(&cells);
    }
    MPI_Type_free(&upwards);
    MPI_Type_free(&few_downwards);
    return finish();
}
