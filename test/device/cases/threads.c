// Threads share an epoch on device memory. A thread that has never had a current context may pass
// device pointers, and still has none afterwards.
// ranks: 2
#include <pthread.h>

#include "device.h"

enum { THREADS = 3, ROUNDS = 10, BLOCK = 5000, COUNTER = THREADS * BLOCK };
static MPI_Win win;
static int *out, *back, *one, *tickets;
static _Atomic int left_with_context;

// Thread 0 uses the driver itself; the others only call MPI, on buffers that are ready.
static void* work(void* argument) {
    const int id = (int)(intptr_t)argument;
    void* current = NULL;
    if (id == 0) join_device();
    for (int round = 0; round < ROUNDS; round++) {
        const int turn = id * ROUNDS + round, at = turn * BLOCK;
        MPI_Put(out + at, BLOCK, MPI_INT, NEXT, id * BLOCK, BLOCK, MPI_INT, win);
        MPI_Fetch_and_op(one, tickets + turn, MPI_INT, 0, COUNTER, MPI_SUM, win);
        MPI_Win_flush_all(win);
        MPI_Get(back + at, BLOCK, MPI_INT, NEXT, id * BLOCK, BLOCK, MPI_INT, win);
        MPI_Win_flush(NEXT, win);
        if (id == 0) HOLDS(back + at, BLOCK, rank + at, 1);
    }
    if (context) CU(cuCtxGetCurrent(&current));
    if (id != 0 && current) left_with_context++;
    return NULL;
}

int main(void) {
    start(2, MPI_THREAD_MULTIPLE);
    enum { TURNS = THREADS * ROUNDS };
    pthread_t thread[THREADS];
    int *mem = filled(DEVICE, COUNTER + 1, 0, 0), sum = 0;
    out = filled(DEVICE, TURNS * BLOCK, rank, 1), back = filled(DEVICE, TURNS * BLOCK, -2, 0);
    one = filled(DEVICE, 1, 1, 0), tickets = filled(DEVICE, TURNS, -1, 0);
    win = window_on(mem, COUNTER + 1);
    MPI_Win_lock_all(0, win);
    for (intptr_t t = 0; t < THREADS; t++)
        if (pthread_create(&thread[t], NULL, work, (void*)t)) MPI_Abort(MPI_COMM_WORLD, 2);
    for (int t = 0; t < THREADS; t++) pthread_join(thread[t], NULL);
    settle(win);
    HOLDS(back, TURNS * BLOCK, rank, 1);
    for (int t = 0; t < THREADS; t++)
        HOLDS(mem + t * BLOCK, BLOCK, PREVIOUS + ((t + 1) * ROUNDS - 1) * BLOCK, 1);
    HOLDS(mem + COUNTER, 1, rank == 0 ? 2 * TURNS : 0, 0);
    int* drawn = read_back(tickets, TURNS);
    for (int i = 0; i < TURNS; i++) sum += drawn[i];
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    EQ(sum, TURNS * (2 * TURNS - 1));
    EQ(left_with_context, 0);
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    free(drawn);
    int* buffers[] = {mem, out, back, one, tickets};
    for (int i = 0; i < 5; i++) release(DEVICE, buffers[i]);
    return finish();
}
