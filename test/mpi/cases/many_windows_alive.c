// Windows are independent objects that may be freed in any agreed order. The standard names no
// minimum count; this case holds that 200 small ones, half of them replaced, must work.
// ranks: 2
#include "test/mpi/check.h"

enum { WINDOWS = 200 };
static MPI_Win win[WINDOWS];
static int* mem[WINDOWS];

static void open_and_fill(int step, int tag) {
    for (int i = 0; i < WINDOWS; i += step) {
        int value = tag + 2 * i + rank;
        mem[i] = make_window(sizeof(int), sizeof(int), MPI_COMM_WORLD, &win[i]);
        MPI_Win_fence(0, win[i]);
        MPI_Put(&value, 1, MPI_INT, 1 - rank, 0, 1, MPI_INT, win[i]);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, win[i]);
    }
}

int main(void) {
    start(2, MPI_THREAD_SINGLE);
    for (flavor = 0; flavor < FLAVORS; flavor++) {
        open_and_fill(1, 1000);
        for (int i = 0; i < WINDOWS; i += 2) free_window(mem[i], &win[i]);
        open_and_fill(2, 5000);
        for (int i = WINDOWS - 1; i >= 0; i--) {
            EQ(*mem[i], (i % 2 ? 1000 : 5000) + 2 * i + 1 - rank);
            free_window(mem[i], &win[i]);
        }
    }
    return finish();
}
