// A get whose buffer lies in the origin's own window has landed by the time that any rank leaves
// the closing fence, so a peer may read it there in the next epoch, by whatever path.
// ranks: 2
#include "test/mpi/check.h"

enum { WORDS = 1 << 15, ROUNDS = 400 };

static void hand_back(long* memory) {
    static long seen[WORDS];
    MPI_Win win;
    MPI_Win_create(memory, 2 * WORDS * sizeof *memory, sizeof *memory, MPI_INFO_NULL,
                   MPI_COMM_WORLD, &win);
    for (long round = 1; round <= ROUNDS; round++) {
        const int fetched = round % 2 ? 1 : 512, read = round % 4 < 2 ? 1 : WORDS;
        if (rank == 1)
            for (int i = 0; i < fetched; i++) memory[i] = round;
        MPI_Win_fence(0, win);
        if (rank == 0) MPI_Get(memory + WORDS, fetched, MPI_LONG, 1, 0, fetched, MPI_LONG, win);
        MPI_Win_fence(0, win);
        if (rank == 1) MPI_Get(seen, read, MPI_LONG, 0, WORDS, read, MPI_LONG, win);
        MPI_Win_fence(0, win);
        if (rank == 1) EQ(seen[0], round);
    }
    MPI_Win_free(&win);
}

int main(void) {
    start(2, MPI_THREAD_SINGLE);
    long *heap = calloc(2 * WORDS, sizeof *heap), *from_mpi;
    from_mpi = alloc_shared(2 * WORDS * sizeof *from_mpi);
    hand_back(heap);
    hand_back(rank == 0 ? from_mpi : heap);
    MPI_Free_mem(from_mpi);
    free(heap);
    return finish();
}
