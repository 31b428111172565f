// Compare_and_swap and Fetch_and_op accept integers of 1, 2, 4 and 8 bytes, on oneself and on
// others, return the old value, and change no neighbouring byte at the target or the origin.
// ranks: 2
#include "test/mpi/check.h"

typedef union {
    uint64_t aligned;
    unsigned char byte[16];
} Bytes;
static Bytes filled(int value) {
    Bytes b;
    memset(&b, value, sizeof b);
    return b;
}
static void expect_result(Bytes* result, int width, int value) {
    for (int i = 0; i < 16; i++) EQ(result->byte[i], i < width ? value : 0xEE);
    *result = filled(0xEE);
}

static void try_width(MPI_Datatype type, int width) {
    MPI_Win win;
    unsigned char* mem = make_window(32, width, MPI_COMM_WORLD, &win);
    local_begin(win);
    memset(mem, 0x55, 32);
    local_end(win);
    Bytes old = filled(0x55), fresh = filled(0x90 + rank), other = filled(0x77);
    Bytes mask = filled(0x0F), result = filled(0xEE);
    MPI_Win_lock_all(0, win);
    for (int target = 0; target < 2; target++) {
        MPI_Compare_and_swap(&fresh, &old, &result, type, target, 1 + rank, win);
        MPI_Win_flush(target, win);
        expect_result(&result, width, 0x55);
        MPI_Compare_and_swap(&other, &old, &result, type, target, 1 + rank, win);
        MPI_Win_flush(target, win);
        expect_result(&result, width, 0x90 + rank);
        MPI_Fetch_and_op(&mask, &result, type, target, 1 + rank, MPI_BXOR, win);
        MPI_Win_flush(target, win);
        expect_result(&result, width, 0x90 + rank);
    }
    MPI_Win_unlock_all(win);
    local_begin(win);
    for (int i = 0; i < 32; i++) EQ(mem[i], i / width == 1 ? 0x9F : i / width == 2 ? 0x9E : 0x55);
    local_end(win);
    free_window(mem, &win);
}

int main(void) {
    start(2, MPI_THREAD_SINGLE);
    for (flavor = 0; flavor < FLAVORS; flavor++) {
        try_width(MPI_UINT8_T, 1);
        try_width(MPI_UINT16_T, 2);
        try_width(MPI_UINT32_T, 4);
        try_width(MPI_UINT64_T, 8);
    }
    return finish();
}
