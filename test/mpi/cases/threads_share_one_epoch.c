// Under MPI_THREAD_MULTIPLE threads may issue operations and flushes in one epoch at the same
// time; a flush completes everything the calling thread issued before it.
// ranks: 2
#include <pthread.h>

#include "test/mpi/check.h"

enum { THREADS = 3, ROUNDS = 20, BLOCK = 1024, COUNTER = THREADS * BLOCK };
static MPI_Win win;
static int stale[THREADS];

static void* work(void* arg) {
    int id = *(int*)arg, peer = 1 - rank, one = 1, before, out[BLOCK], back[BLOCK];
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < BLOCK; i++) out[i] = (round * THREADS + id) * BLOCK + i;
        MPI_Put(out, BLOCK, MPI_INT, peer, id * BLOCK, BLOCK, MPI_INT, win);
        MPI_Fetch_and_op(&one, &before, MPI_INT, 0, COUNTER, MPI_SUM, win);
        MPI_Win_flush_all(win);
        MPI_Get(back, BLOCK, MPI_INT, peer, id * BLOCK, BLOCK, MPI_INT, win);
        MPI_Win_flush(peer, win);
        stale[id] += memcmp(out, back, sizeof out) != 0;
    }
    return NULL;
}

int main(void) {
    start(2, MPI_THREAD_MULTIPLE);
    for (flavor = 0; flavor < FLAVORS; flavor++) {
        pthread_t thread[THREADS];
        int id[THREADS];
        int* mem = make_window((COUNTER + 1) * sizeof(int), sizeof(int), MPI_COMM_WORLD, &win);
        local_begin(win);
        memset(mem, 0, (COUNTER + 1) * sizeof(int));
        local_end(win);
        MPI_Win_lock_all(0, win);
        for (int t = 0; t < THREADS; t++) {
            id[t] = t;
            if (pthread_create(&thread[t], NULL, work, &id[t])) MPI_Abort(MPI_COMM_WORLD, 2);
        }
        for (int t = 0; t < THREADS; t++) pthread_join(thread[t], NULL);
        MPI_Win_unlock_all(win);
        for (int t = 0; t < THREADS; t++) EQ(stale[t], 0);
        local_begin(win);
        for (int i = 0; i < COUNTER; i++) EQ(mem[i], (ROUNDS - 1) * COUNTER + i);
        EQ(mem[COUNTER], rank == 0 ? 2 * THREADS * ROUNDS : 0);
        local_end(win);
        free_window(mem, &win);
    }
    return finish();
}
