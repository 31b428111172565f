// The ranks of one window may each have another kind of memory, and any kind of buffer reaches any
// of them. The CPU finds the data in managed and pinned memory with plain loads.
// ranks: 2
#include "device.h"

enum { MOST = 70001 };

static int cpu_reaches(Kind kind) { return kind != DEVICE && kind != POOL; }

int main(void) {
    start(2, MPI_THREAD_SINGLE);
    for (int turn = 0; turn < KINDS; turn++) {
        const Kind own = (turn + rank) % KINDS, other = (turn + NEXT) % KINDS;
        int* mem = filled(own, MOST, -1, 0);
        MPI_Win win = window_on(mem, MOST);
        MPI_Win_lock_all(0, win);
        for (int kind = 0; kind < KINDS; kind++) {
            int *out = allocate(kind, MOST * sizeof(int)), *in = allocate(kind, MOST * sizeof(int));
            for (int n = 3; n <= MOST; n += MOST - 3) {
                const int tag = n + 10 * kind;
                DOING("%s buffer, %s target, %s window here, %d ints", kind_names[kind],
                      kind_names[other], kind_names[own], n);
                fill(out, n, tag + rank, 1), fill(in, n, -2, 0);
                MPI_Put(out, n, MPI_INT, NEXT, 0, n, MPI_INT, win);
                settle(win);
                if (cpu_reaches(own)) EQ(mem[n - 1], tag + PREVIOUS + n - 1);
                HOLDS(mem, n, tag + PREVIOUS, 1);
                MPI_Get(in, n, MPI_INT, NEXT, 0, n, MPI_INT, win);
                MPI_Win_flush(NEXT, win);
                if (cpu_reaches(kind)) EQ(in[n - 1], tag + rank + n - 1);
                HOLDS(in, n, tag + rank, 1);
                settle(win);
            }
            release(kind, out), release(kind, in);
        }
        MPI_Win_unlock_all(win);
        MPI_Win_free(&win);
        release(own, mem);
    }
    return finish();
}
