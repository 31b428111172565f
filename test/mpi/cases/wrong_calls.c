// Every misuse raises its class through the window's handler, once, changes no memory on either
// side, and leaves the window usable.
// ranks: 2
#include "test/mpi/cells.h"

enum { CELLS = 1 << 14, UNTOUCHED = -7 };
static long data[CELLS + 1], result[CELLS + 1];
static int raised, raised_class;
static MPI_Group alone;

static void note_error(MPI_Win* win, int* code, ...) {
    (void)win;
    raised++;
    raised_class = class_of(*code);
}

// `calls` may be several, where MPI lets the error wait for the next synchronisation.
#define RAISES(calls, expected)     \
    do {                            \
        raised = raised_class = 0;  \
        calls;                      \
        EQ(raised, 1);              \
        EQ(raised_class, expected); \
    } while (0)

static void go_out_of_range(const Cells* cells, int target) {
    MPI_Win win = cells->win;
    const MPI_Aint first = cell_at(cells, target, 0), end = cell_at(cells, target, CELLS);
    MPI_Datatype sparse, backward;
    MPI_Type_vector(2, 1, CELLS, MPI_LONG, &sparse);
    MPI_Type_vector(2, 1, -1, MPI_LONG, &backward);
    MPI_Type_commit(&sparse);
    MPI_Type_commit(&backward);

#define OUT_OF_RANGE(call) RAISES(((call), MPI_Win_flush(target, win)), MPI_ERR_RMA_RANGE)
    OUT_OF_RANGE(MPI_Put(data, 1, MPI_LONG, target, end - 7, 1, MPI_LONG, win));
    OUT_OF_RANGE(MPI_Put(data, CELLS + 1, MPI_LONG, target, first, CELLS + 1, MPI_LONG, win));
    OUT_OF_RANGE(MPI_Put(data, 1, MPI_LONG, target, INT64_MAX - 3, 1, MPI_LONG, win));
    OUT_OF_RANGE(MPI_Put(data, 2, MPI_LONG, target, first, 1, sparse, win));
    OUT_OF_RANGE(MPI_Put(data, 2, MPI_LONG, target, first, 1, backward, win));
    OUT_OF_RANGE(MPI_Get(result, 1, MPI_LONG, target, end, 1, MPI_LONG, win));
    OUT_OF_RANGE(MPI_Get(result, CELLS + 1, MPI_LONG, target, first, CELLS + 1, MPI_LONG, win));
    OUT_OF_RANGE(MPI_Accumulate(data, CELLS + 1, MPI_LONG, target, first, CELLS + 1, MPI_LONG,
                                MPI_SUM, win));
    OUT_OF_RANGE(MPI_Get_accumulate(data, 2, MPI_LONG, result, 2, MPI_LONG, target, first, 1,
                                    sparse, MPI_SUM, win));
    OUT_OF_RANGE(MPI_Fetch_and_op(data, result, MPI_LONG, target, end, MPI_SUM, win));
    OUT_OF_RANGE(MPI_Compare_and_swap(data, data, result, MPI_LONG, target, end, win));
    MPI_Type_free(&sparse);
    MPI_Type_free(&backward);
}

static void mismatch(const Cells* cells, int target) {
    MPI_Win win = cells->win;
    const MPI_Aint at = cell_at(cells, target, 0);
    RAISES(MPI_Put(data, 2, MPI_LONG, target, at, 1, MPI_LONG, win), MPI_ERR_TRUNCATE);
    RAISES(MPI_Get(result, 1, MPI_LONG, target, at, 2, MPI_LONG, win), MPI_ERR_TRUNCATE);
    RAISES(MPI_Accumulate(data, 2, MPI_LONG, target, at, 1, MPI_LONG, MPI_SUM, win),
           MPI_ERR_TRUNCATE);
    RAISES(MPI_Get_accumulate(data, 2, MPI_LONG, result, 1, MPI_LONG, target, at, 2, MPI_LONG,
                              MPI_SUM, win),
           MPI_ERR_TRUNCATE);
    RAISES(MPI_Accumulate(data, 1, MPI_DOUBLE, target, at, 1, MPI_DOUBLE, MPI_BXOR, win),
           MPI_ERR_OP);
    RAISES(MPI_Fetch_and_op(data, result, MPI_DOUBLE, target, at, MPI_BAND, win), MPI_ERR_OP);
    RAISES(MPI_Fetch_and_op(data, result, MPI_LONG, target, at, MPI_MAXLOC, win), MPI_ERR_OP);
    RAISES(MPI_Get_accumulate(data, 1, MPI_LONG, result, 1, MPI_DOUBLE, target, at, 1, MPI_LONG,
                              MPI_SUM, win),
           MPI_ERR_TYPE);
}

static void use_wrong_epochs(const Cells* cells, int peer) {
    MPI_Win win = cells->win;
    const MPI_Aint at = cell_at(cells, peer, 0);
    MPI_Request request;
    int flag = 0;
#define WRONG_EPOCH(call) RAISES(call, MPI_ERR_RMA_SYNC)
    WRONG_EPOCH(MPI_Put(data, 1, MPI_LONG, peer, at, 1, MPI_LONG, win));
    WRONG_EPOCH(MPI_Rget(result, 1, MPI_LONG, peer, at, 1, MPI_LONG, win, &request));
    WRONG_EPOCH(MPI_Fetch_and_op(data, result, MPI_LONG, peer, at, MPI_SUM, win));
    WRONG_EPOCH(MPI_Win_unlock(peer, win));
    WRONG_EPOCH(MPI_Win_unlock_all(win));
    WRONG_EPOCH(MPI_Win_flush(peer, win));
    WRONG_EPOCH(MPI_Win_flush_all(win));
    WRONG_EPOCH(MPI_Win_complete(win));
    WRONG_EPOCH(MPI_Win_wait(win));
    WRONG_EPOCH(MPI_Win_test(win, &flag));

    MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win);
    WRONG_EPOCH(MPI_Put(data, 1, MPI_LONG, peer, at, 1, MPI_LONG, win));
    WRONG_EPOCH(MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win));
    WRONG_EPOCH(MPI_Win_lock_all(0, win));
    WRONG_EPOCH(MPI_Win_start(alone, 0, win));
    WRONG_EPOCH(MPI_Win_fence(0, win));
    MPI_Win_unlock(rank, win);

    MPI_Win_post(alone, 0, win);
    MPI_Win_start(alone, 0, win);
    WRONG_EPOCH(MPI_Put(data, 1, MPI_LONG, peer, at, 1, MPI_LONG, win));
    WRONG_EPOCH(MPI_Win_post(alone, 0, win));
    WRONG_EPOCH(MPI_Win_lock(MPI_LOCK_SHARED, peer, 0, win));
    MPI_Win_complete(win);
    MPI_Win_wait(win);

    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    WRONG_EPOCH(MPI_Put(data, 1, MPI_LONG, peer, at, 1, MPI_LONG, win));
}

static void attach_wrongly(const Cells* cells, int peer) {
    MPI_Win win = cells->win;
    if (flavor != DYNAMIC) {
        RAISES(MPI_Win_attach(win, data, sizeof(long)), MPI_ERR_RMA_FLAVOR);
        return;
    }
    RAISES(MPI_Win_attach(win, cells->mine, sizeof(long)), MPI_ERR_RMA_ATTACH);
    RAISES(MPI_Win_attach(win, cells->mine + CELLS - 1, 2 * sizeof(long)), MPI_ERR_RMA_ATTACH);

    // A region that the peer has used is closed to it once it is detached.
    MPI_Win_lock_all(0, win);
    MPI_Get(data, CELLS, MPI_LONG, peer, cell_at(cells, peer, 0), CELLS, MPI_LONG, win);
    MPI_Win_flush(peer, win);
    for (int i = 0; i < CELLS; i++) data[i] = 1;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_detach(win, cells->mine);
    MPI_Barrier(MPI_COMM_WORLD);
    RAISES((MPI_Put(data, CELLS, MPI_LONG, peer, cell_at(cells, peer, 0), CELLS, MPI_LONG, win),
            MPI_Win_flush(peer, win)),
           MPI_ERR_RMA_RANGE);
    MPI_Win_unlock_all(win);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_attach(win, cells->mine, CELLS * sizeof(long));
}

// Displacement times unit wraps around to a place inside the window.
static void overflow_displacement(MPI_Errhandler handler) {
    MPI_Win win;
    long* cell = make_window(sizeof *cell, sizeof *cell, MPI_COMM_WORLD, &win);
    MPI_Win_set_errhandler(win, handler);
    *cell = 0;
    MPI_Win_fence(0, win);
    RAISES((MPI_Put(data, 1, MPI_LONG, 1 - rank, (MPI_Aint)1 << 61, 1, MPI_LONG, win),
            MPI_Win_fence(0, win)),
           MPI_ERR_RMA_RANGE);
    EQ(*cell, 0);
    free_window(cell, &win);
}

int main(void) {
    start(2, MPI_THREAD_SINGLE);
    const int peer = 1 - rank;
    MPI_Errhandler handler;
    MPI_Win_create_errhandler(note_error, &handler);
    MPI_Comm_group(MPI_COMM_SELF, &alone);
    for (int i = 0; i <= CELLS; i++) {
        data[i] = 1;
        result[i] = UNTOUCHED;
    }

    for (flavor = 0; flavor < ALL_FLAVORS; flavor++) {
        Cells cells = open_cells(CELLS);
        MPI_Win_set_errhandler(cells.win, handler);
        use_wrong_epochs(&cells, peer);
        MPI_Win_lock_all(0, cells.win);
        for (int target = 0; target < ranks; target++) {
            go_out_of_range(&cells, target);
            mismatch(&cells, target);
        }
        MPI_Win_unlock_all(cells.win);
        attach_wrongly(&cells, peer);

        raised = 0;
        local_begin(cells.win);
        for (int i = 0; i < CELLS; i++) EQ(cells.mine[i], 0);
        for (int i = 0; i <= CELLS; i++) EQ(result[i], UNTOUCHED);
        local_end(cells.win);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, peer, 0, cells.win);
        fetch_cell(&cells, peer, CELLS - 1, MPI_SUM, 5);
        EQ(read_cell(&cells, peer, CELLS - 1), 5);
        MPI_Win_unlock(peer, cells.win);
        close_cells(&cells);
        EQ(raised, 0);
        if (flavor != DYNAMIC) overflow_displacement(handler);
    }
    MPI_Group_free(&alone);
    MPI_Errhandler_free(&handler);
    return finish();
}
