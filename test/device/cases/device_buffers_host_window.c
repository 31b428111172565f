// Origin and result buffers may be on the device when the window isn't, even if the program loads
// the driver only inside the epoch, as Python does. A local flush gives the buffer back.
// ranks: 2
#include "device.h"

enum { MOST = 300001 };

static void exchange(MPI_Win win, int* mem, const char* flavor) {
    const int counts[] = {1, 2, 100, 5000, MOST};
    int *out = filled(DEVICE, MOST, 0, 0), *in = filled(DEVICE, MOST + 1, 0, 0);
    for (int c = 0; c < 5; c++) {
        const int n = counts[c];
        DOING("%s window, %d ints", flavor, n);
        fill(out, n, 10 * c + rank, 1), fill(in, n + 1, -2, 0);
        MPI_Put(out, n, MPI_INT, NEXT, 0, n, MPI_INT, win);
        MPI_Win_flush_local(NEXT, win);
        fill(out, n, -3, 0);
        settle(win);
        HOLDS(mem, n, 10 * c + PREVIOUS, 1);
        MPI_Get(in, n, MPI_INT, NEXT, 0, n, MPI_INT, win);
        MPI_Win_flush_local(NEXT, win);
        HOLDS(in, n, 10 * c + rank, 1);
        HOLDS(in + n, 1, -2, 0);
        MPI_Get(in, n, MPI_INT, rank, 0, n, MPI_INT, win);
        MPI_Win_flush_local_all(win);
        HOLDS(in, n, 10 * c + PREVIOUS, 1);
        settle(win);
    }
    release(DEVICE, out), release(DEVICE, in);
}

int main(void) {
    start_mpi(2, MPI_THREAD_SINGLE);
    int *heap = malloc(MOST * sizeof(int)), *mem, one = 1;
    MPI_Win created = window_on(heap, MOST), allocated;
    MPI_Win_allocate(MOST * sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &mem,
                     &allocated);
    MPI_Win_lock_all(0, created), MPI_Win_lock_all(0, allocated);
    MPI_Put(&one, 1, MPI_INT, NEXT, 0, 1, MPI_INT, created);
    MPI_Put(&one, 1, MPI_INT, NEXT, 0, 1, MPI_INT, allocated);
    settle(created), settle(allocated);

    start_device();
    exchange(allocated, mem, "allocated");
    exchange(created, heap, "created");
    MPI_Win_unlock_all(created), MPI_Win_unlock_all(allocated);
    MPI_Win_free(&created), MPI_Win_free(&allocated);
    free(heap);
    return finish();
}
