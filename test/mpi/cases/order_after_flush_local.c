// One origin's operations on the same bytes keep their order across MPI_Win_flush_local. MPI
// doesn't promise this, but ARMCI-MPI relies on it: its blocking put and accumulate end with
// flush_local only.
// ranks: 2
#include "test/mpi/check.h"
enum { WORDS = 1 << 15, ROUNDS = 10 };
static long mine[WORDS], seen[WORDS];
int main(void) {
    start(2, MPI_THREAD_SINGLE);
    long *base = calloc(WORDS, sizeof(long)), stamp = 0;
    MPI_Win win;
    MPI_Win_create(base, sizeof mine, sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, win);
    const char* names[] = {"accumulate then get", "put then get", "put then put"};
    const int sizes[] = {1, 8281, WORDS};
    for (int kind = 0; kind < 3 && rank == 0; kind++)
        for (int a = 0; a < 3; a++)
            for (int b = a; b < 3; b++) {
                const int first = sizes[a], second = sizes[b];
                int stale = 0;
                for (int round = 0; round < ROUNDS; round++) {
                    stamp++;
                    for (int i = 0; i < WORDS; i++) mine[i] = stamp;
                    if (kind == 0)
                        MPI_Accumulate(mine, first, MPI_LONG, 1, 0, first, MPI_LONG, MPI_MAX, win);
                    else
                        MPI_Put(mine, first, MPI_LONG, 1, 0, first, MPI_LONG, win);
                    MPI_Win_flush_local(1, win);
                    if (kind == 2) {
                        stamp++;
                        for (int i = 0; i < WORDS; i++) mine[i] = stamp;
                        MPI_Put(mine, second, MPI_LONG, 1, 0, second, MPI_LONG, win);
                        MPI_Win_flush(1, win);
                    }
                    MPI_Get(seen, second, MPI_LONG, 1, 0, second, MPI_LONG, win);
                    MPI_Win_flush(1, win);
                    int wrong = 0;
                    for (int i = 0; i < first; i++) wrong |= seen[i] != stamp;
                    stale += wrong;
                }
                if (stale)
                    printf("%s, %d then %d bytes: stale in %d of %d\n", names[kind], first * 8,
                           second * 8, stale, ROUNDS);
                failures += stale;
            }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    return finish();
}
