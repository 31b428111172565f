// Threads create, use and free windows on different communicators at once, starting with the
// process's very first window.
// ranks: 3
#include <pthread.h>

#include "test/mpi/check.h"

enum { THREADS = 3, ROUNDS = 6 };

typedef struct {
    pthread_t thread;
    MPI_Comm comm;
    int id;
    int wrong;
} Worker;

static void* work(void* argument) {
    Worker* worker = argument;
    const int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
    for (int round = 0; round < ROUNDS; round++) {
        const long tag = 1000 * worker->id + 10 * round, value = tag + rank;
        long on_stack = 0, before = 0, *cell = &on_stack;
        MPI_Win win;
        if ((round + worker->id) % 2) {
            MPI_Win_allocate(sizeof *cell, 1, MPI_INFO_NULL, worker->comm, &cell, &win);
        } else {
            MPI_Win_create(cell, sizeof *cell, 1, MPI_INFO_NULL, worker->comm, &win);
        }
        MPI_Win_fence(0, win);
        MPI_Put(&value, 1, MPI_LONG, next, 0, 1, MPI_LONG, win);
        MPI_Win_fence(0, win);
        worker->wrong += *cell != tag + previous;
        MPI_Win_fence(MPI_MODE_NOSUCCEED, win);

        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, win);
        MPI_Fetch_and_op(&value, &before, MPI_LONG, next, 0, MPI_SUM, win);
        MPI_Win_unlock(next, win);
        worker->wrong += before != value;
        MPI_Win_free(&win);
    }
    return NULL;
}

int main(void) {
    start(3, MPI_THREAD_MULTIPLE);
    Worker workers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (Worker){.id = i};
        MPI_Comm_dup(MPI_COMM_WORLD, &workers[i].comm);
    }
    for (int i = 0; i < THREADS; i++) {
        if (pthread_create(&workers[i].thread, NULL, work, &workers[i]))
            MPI_Abort(MPI_COMM_WORLD, 2);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(workers[i].thread, NULL);
        EQ(workers[i].wrong, 0);
        MPI_Comm_free(&workers[i].comm);
    }
    return finish();
}
