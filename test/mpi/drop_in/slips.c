// Wrong calls that an MPI carries out, and that stay inside the window, are carried out. A serious
// one stays an error for a program that handles errors itself. Each is made twice, on each flavor.
// ranks: 2
#include "test/mpi/cells.h"

enum Slip {
    FALSE_NOPRECEDE,
    OTHER_SIGN,
    EMPTY_PUT_FAR_AWAY,
    DUPLICATED_TYPE,
    NO_LOCKS,
    SERIOUS,
    LONG_PUT = SERIOUS,
    LONG_ACCUMULATE,
    NO_EPOCH,
    FLUSH_IN_FENCE,
    FENCE_IN_LOCK,
    LOCK_IN_FENCE,
    OPEN_FENCE,
    OPEN_LOCK,
    SLIPS
};

static const long sevens[2] = {7, 7};

// Leaves 7 in the peer's first cell, and returns the result of the call that is wrong.
static int make_slip(enum Slip slip, Cells* cells) {
    const int peer = 1 - rank;
    const MPI_Aint at = cell_at(cells, peer, 0);
    MPI_Win win = cells->win;
    static long old;
    int code = MPI_SUCCESS;
#define PUT(count) MPI_Put(sevens, count, MPI_LONG, peer, at, 1, MPI_LONG, win)
    if (slip == NO_EPOCH) return PUT(1);
    if (slip == NO_LOCKS || slip == FENCE_IN_LOCK || slip == OPEN_LOCK) {
        MPI_Info info;
        MPI_Info_create(&info);
        MPI_Info_set(info, "no_locks", slip == NO_LOCKS ? "true" : "false");
        MPI_Win_set_info(win, info);
        MPI_Info_free(&info);
        code = MPI_Win_lock(MPI_LOCK_EXCLUSIVE, peer, 0, win);
        PUT(1);
        if (slip == FENCE_IN_LOCK) code = MPI_Win_fence(0, win);
        if (slip == OPEN_LOCK && (code = MPI_Win_free(&cells->win)) == MPI_SUCCESS) return code;
        MPI_Win_unlock(peer, win);
        return code;
    }
    MPI_Win_fence(0, win);
    if (slip == OTHER_SIGN) {
        code = MPI_Get_accumulate(sevens, 1, MPI_LONG, &old, 1, MPI_UNSIGNED_LONG, peer, at, 1,
                                  MPI_LONG, MPI_SUM, win);
    } else if (slip == DUPLICATED_TYPE) {
        MPI_Datatype copy;
        MPI_Type_dup(MPI_LONG, &copy);
        code = MPI_Fetch_and_op(sevens, &old, copy, peer, at, MPI_SUM, win);
        MPI_Type_free(&copy);
    } else if (slip == LONG_ACCUMULATE) {
        code = MPI_Accumulate(sevens, 2, MPI_LONG, peer, at, 1, MPI_LONG, MPI_SUM, win);
    } else {
        code = PUT(slip == LONG_PUT ? 2 : 1);
    }
    if (slip == EMPTY_PUT_FAR_AWAY)
        code = MPI_Put(sevens, 0, MPI_LONG, peer, 9999, 1, MPI_LONG, win);
    if (slip == FALSE_NOPRECEDE) code = MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    if (slip == FLUSH_IN_FENCE) code = MPI_Win_flush(peer, win);
    if (slip == LOCK_IN_FENCE && (code = MPI_Win_lock_all(0, win)) == MPI_SUCCESS)
        MPI_Win_unlock_all(win);
    if (slip == OPEN_FENCE && (code = MPI_Win_free(&cells->win)) == MPI_SUCCESS) return code;
    MPI_Win_fence(0, win);
    return code;
}

// The bytes stay attached until the last attachment that covers them has gone.
static void attach_twice(void) {
    static long memory[4];
    MPI_Win win;
    MPI_Aint address;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_attach(win, memory, sizeof(long[3]));
    MPI_Win_attach(win, memory + 1, sizeof(long[3]));
    MPI_Win_detach(win, memory);
    MPI_Win_detach(win, memory);
    MPI_Get_address(memory, &address);
    MPI_Sendrecv_replace(&address, 1, MPI_AINT, 1 - rank, 0, 1 - rank, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    for (int first = 0; first < 3; first += 2) {
        MPI_Win_fence(0, win);
        MPI_Put(sevens, 2, MPI_LONG, 1 - rank, address + first * (MPI_Aint)sizeof(long), 2,
                MPI_LONG, win);
        EQ(class_of(MPI_Win_fence(0, win)), first == 0 ? MPI_ERR_RMA_RANGE : MPI_SUCCESS);
    }
    EQ(memory[0] + memory[1], 0);
    EQ(memory[2] + memory[3], 14);
    MPI_Win_free(&win);
}

int main(void) {
    start(2, MPI_THREAD_SINGLE);
    for (int round = 0; round < 2 * 2 * SLIPS; round++) {
        const enum Slip slip = round % SLIPS;
        const bool handles_errors = round >= 2 * SLIPS;
        const bool is_error = handles_errors && slip >= SERIOUS;
        static long memory[2];
        static MPI_Aint starts[2];
        Cells cells = {.mine = memory, .starts = starts};
        if (round / SLIPS % 2 == 0 || slip >= OPEN_FENCE) {
            MPI_Win_create(memory, sizeof memory, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &cells.win);
        } else {
            MPI_Win_allocate(sizeof memory, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &cells.mine,
                             &cells.win);
        }
        memset(cells.mine, 0, sizeof memory);
        if (handles_errors) MPI_Win_set_errhandler(cells.win, MPI_ERRORS_RETURN);
        MPI_Barrier(MPI_COMM_WORLD);
        EQ(make_slip(slip, &cells) != MPI_SUCCESS, is_error);
        MPI_Barrier(MPI_COMM_WORLD);
        if (!is_error) EQ(peek_cell(&cells, 0), 7);
        EQ(peek_cell(&cells, 1), 0);
        if (cells.win != MPI_WIN_NULL) MPI_Win_free(&cells.win);
    }
    attach_twice();
    return finish();
}
