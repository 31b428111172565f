#pragma once

// A window of longs on MPI_COMM_WORLD, all zero, in any flavor including the dynamic one.

#include "test/mpi/check.h"

enum { DYNAMIC = FLAVORS, ALL_FLAVORS };

typedef struct {
    MPI_Win win;
    long* mine;
    MPI_Aint* starts;  // the displacement of each rank's first cell
} Cells;

static inline Cells open_cells(MPI_Aint count) {
    const MPI_Aint bytes = count * (MPI_Aint)sizeof(long);
    Cells cells = {.starts = calloc(ranks, sizeof(MPI_Aint))};
    if (flavor == DYNAMIC) {
        MPI_Aint address;
        cells.mine = malloc(bytes);
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &cells.win);
        MPI_Win_attach(cells.win, cells.mine, bytes);
        MPI_Get_address(cells.mine, &address);
        MPI_Allgather(&address, 1, MPI_AINT, cells.starts, 1, MPI_AINT, MPI_COMM_WORLD);
    } else {
        cells.mine = make_window(bytes, 1, MPI_COMM_WORLD, &cells.win);
    }
    local_begin(cells.win);
    memset(cells.mine, 0, bytes);
    local_end(cells.win);
    return cells;
}

static inline void close_cells(Cells* cells) {
    free_window(cells->mine, &cells->win);
    if (flavor == DYNAMIC) free(cells->mine);
    free(cells->starts);
}

static inline MPI_Aint cell_at(const Cells* cells, int owner, MPI_Aint index) {
    return cells->starts[owner] + index * (MPI_Aint)sizeof(long);
}

// One atomic operation, completed. It needs a passive epoch.
static inline long fetch_cell(const Cells* cells, int owner, MPI_Aint index, MPI_Op op,
                              long operand) {
    long before = 0;
    MPI_Fetch_and_op(&operand, &before, MPI_LONG, owner, cell_at(cells, owner, index), op,
                     cells->win);
    MPI_Win_flush(owner, cells->win);
    return before;
}

static inline long read_cell(const Cells* cells, int owner, MPI_Aint index) {
    return fetch_cell(cells, owner, index, MPI_NO_OP, 0);
}

// Looks at this rank's memory without calling MPI.
static inline long peek_cell(const Cells* cells, MPI_Aint index) {
    return __atomic_load_n(&cells->mine[index], __ATOMIC_ACQUIRE);
}
