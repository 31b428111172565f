// MPI doesn't promise that allocated memory starts as zeroes, but programs rely on it.
// ranks: 2
#include "test/mpi/check.h"

int main(void) {
    start(2, MPI_THREAD_SINGLE);
    const MPI_Aint sizes[] = {1, 1000, 100000, 300001, 3 << 20};
    for (int round = 0; round < 15; round++) {
        const MPI_Aint bytes = sizes[round % 5];
        MPI_Win win;
        char* memory = make_window(bytes, 1, MPI_COMM_WORLD, &win);
        MPI_Aint dirty = 0;
        for (MPI_Aint at = 0; at < bytes; at++) dirty += memory[at] != 0;
        EQ(dirty, 0);
        memset(memory, 1, bytes);
        free_window(memory, &win);
    }
    return finish();
}
