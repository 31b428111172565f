// Three ranks keep a lock taken without a gap, and stop only once a fourth has had it in the other
// mode. A lock that starves either kind never lets this program end.
// ranks: 4
#include <unistd.h>

#include "test/mpi/cells.h"

enum { STOP, HOLDERS, CELLS, TARGET = 0, LATECOMER = 3, WARM_UP = 3 };

static void keep_taking(const Cells* cells, int kind) {
    for (long turn = 0, stop = 0; !stop; turn++) {
        MPI_Win_lock(kind, TARGET, 0, cells->win);
        const long others = fetch_cell(cells, TARGET, HOLDERS, MPI_SUM, 1);
        if (kind == MPI_LOCK_EXCLUSIVE) EQ(others, 0);
        if (turn == WARM_UP) MPI_Send(NULL, 0, MPI_BYTE, LATECOMER, 0, MPI_COMM_WORLD);
        usleep(1000 + 300 * rank);
        stop = read_cell(cells, TARGET, STOP);
        fetch_cell(cells, TARGET, HOLDERS, MPI_SUM, -1);
        MPI_Win_unlock(TARGET, cells->win);
    }
}

static void take_once(const Cells* cells, int kind) {
    for (int other = 0; other < LATECOMER; other++) {
        MPI_Recv(NULL, 0, MPI_BYTE, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Win_lock(kind, TARGET, 0, cells->win);
    EQ(read_cell(cells, TARGET, HOLDERS), 0);
    fetch_cell(cells, TARGET, STOP, MPI_REPLACE, 1);
    MPI_Win_unlock(TARGET, cells->win);
}

static void contend(int crowd_kind, int latecomer_kind) {
    Cells cells = open_cells(CELLS);
    if (rank == LATECOMER) {
        take_once(&cells, latecomer_kind);
    } else {
        keep_taking(&cells, crowd_kind);
    }
    close_cells(&cells);
}

int main(void) {
    start(4, MPI_THREAD_SINGLE);
    for (flavor = 0; flavor < ALL_FLAVORS; flavor++) {
        contend(MPI_LOCK_SHARED, MPI_LOCK_EXCLUSIVE);
        contend(MPI_LOCK_EXCLUSIVE, MPI_LOCK_SHARED);
        contend(MPI_LOCK_EXCLUSIVE, MPI_LOCK_EXCLUSIVE);
    }
    return finish();
}
