// A lock is held when its call returns, so programs may use it as a mutex and order their locks by
// it.
// ranks: 3
#include <unistd.h>

#include "test/mpi/cells.h"

enum Kind { SHARED, EXCLUSIVE, ALL, KINDS };

static void lock(enum Kind kind, int target, MPI_Win win) {
    kind == ALL
        ? MPI_Win_lock_all(0, win)
        : MPI_Win_lock(kind == SHARED ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, target, 0, win);
}

static void unlock(enum Kind kind, int target, MPI_Win win) {
    kind == ALL ? MPI_Win_unlock_all(win) : MPI_Win_unlock(target, win);
}

// Rank 0 locks rank 1, says so, and writes only later. Whoever then gets a lock that conflicts sees
// it.
static void later_locker_waits(enum Kind first, enum Kind second, int reader) {
    Cells cells = open_cells(1);
    // Half of the rounds start in a window that has never had an exclusive lock.
    MPI_Win win = cells.win, fresh = MPI_WIN_NULL;
    if (reader == 2) {
        MPI_Win_create(NULL, 0, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &fresh);
        MPI_Win_lock_all(MPI_MODE_NOCHECK, cells.win);
        win = fresh;
    }
    if (rank == 0) lock(first, 1, win);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        usleep(10000);
        fetch_cell(&cells, 1, 0, MPI_REPLACE, 7);
        unlock(first, 1, win);
    } else if (rank == reader) {
        lock(second, 1, win);
        EQ(read_cell(&cells, 1, 0), 7);
        unlock(second, 1, win);
    }
    if (reader == 2) {
        MPI_Win_unlock_all(cells.win);
        MPI_Win_free(&fresh);
    }
    close_cells(&cells);
}

// Rank 0 keeps a lock until rank 2 has had many like it, while rank 1 waits for one that conflicts.
static void waiter_holds_nobody_up(enum Kind kept, enum Kind awaited, enum Kind passing) {
    Cells cells = open_cells(1);
    if (rank == 0) lock(kept, 0, cells.win);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        MPI_Recv(NULL, 0, MPI_INT, 2, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        unlock(kept, 0, cells.win);
    } else if (rank == 1) {
        lock(awaited, 0, cells.win);
        EQ(read_cell(&cells, 0, 0), 0);
        unlock(awaited, 0, cells.win);
    } else {
        usleep(20000);
        for (int epoch = 0; epoch < 50; epoch++) {
            lock(passing, 1, cells.win);
            unlock(passing, 1, cells.win);
        }
        MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
    }
    close_cells(&cells);
}

int main(void) {
    start(3, MPI_THREAD_SINGLE);
    for (flavor = ALLOCATE; flavor <= HEAP; flavor += HEAP) {
        for (int reader = 1; reader <= 2; reader++) {
            for (enum Kind other = 0; other < KINDS; other++) {
                later_locker_waits(EXCLUSIVE, other, reader);
                if (other != EXCLUSIVE) later_locker_waits(other, EXCLUSIVE, reader);
            }
        }
        waiter_holds_nobody_up(ALL, EXCLUSIVE, ALL);
        waiter_holds_nobody_up(ALL, EXCLUSIVE, SHARED);
        waiter_holds_nobody_up(SHARED, EXCLUSIVE, ALL);
        waiter_holds_nobody_up(EXCLUSIVE, ALL, EXCLUSIVE);
    }
    return finish();
}
