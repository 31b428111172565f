// An origin finishes whole epochs while its target makes no MPI call. The target goes on computing
// until it sees a flag that the origin sets only afterwards, so waiting for it would never end.
// ranks: 2
#include <sched.h>
#include <unistd.h>

#include "test/mpi/cells.h"

enum { WIDE = 1 << 18, COUNTER = WIDE, DONE, CELLS, TARGET = 0 };
static long out[WIDE], back[WIDE];

static void be_origin(const Cells* cells, long round) {
    const MPI_Aint first = cell_at(cells, TARGET, 0);
    for (int i = 0; i < WIDE; i++) out[i] = i + round;
    // The second time, the target's progress thread has long been asleep.
    if (round == 2) usleep(30000);

    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, TARGET, 0, cells->win);
    MPI_Put(out, WIDE, MPI_LONG, TARGET, first, WIDE, MPI_LONG, cells->win);
    MPI_Win_flush(TARGET, cells->win);
    MPI_Accumulate(out, WIDE, MPI_LONG, TARGET, first, WIDE, MPI_LONG, MPI_SUM, cells->win);
    EQ(fetch_cell(cells, TARGET, COUNTER, MPI_SUM, 1), round - 1);
    MPI_Win_unlock(TARGET, cells->win);

    MPI_Win_lock_all(0, cells->win);
    MPI_Get(back, WIDE, MPI_LONG, TARGET, first, WIDE, MPI_LONG, cells->win);
    MPI_Win_unlock_all(cells->win);
    for (int i = 0; i < WIDE; i++) EQ(back[i], 2 * out[i]);

    MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, cells->win);
    fetch_cell(cells, TARGET, DONE, MPI_REPLACE, round);
    MPI_Win_unlock(TARGET, cells->win);
}

int main(void) {
    start(2, MPI_THREAD_SINGLE);
    for (flavor = 0; flavor < ALL_FLAVORS; flavor++) {
        Cells cells = open_cells(CELLS);
        for (long round = 1; round <= 2; round++) {
            if (rank == TARGET) {
                while (peek_cell(&cells, DONE) != round) sched_yield();
                EQ(peek_cell(&cells, WIDE - 1), 2 * (WIDE - 1 + round));
            } else {
                be_origin(&cells, round);
            }
            MPI_Barrier(MPI_COMM_WORLD);
        }
        close_cells(&cells);
    }
    return finish();
}
