// A thread with as small a stack as the MPIs need makes each kind of call, and one mistake.
#include <pthread.h>

#include "test/mpi/check.h"

enum { STACK = 20 << 10, WORDS = 4096 };
static MPI_Win win;

static void* operate(void* unused) {
    static long ones[2 * WORDS];
    static long results[2 * WORDS];
    const int next = (rank + 1) % ranks;
    MPI_Datatype every_other;
    MPI_Type_vector(WORDS, 1, 2, MPI_LONG, &every_other);
    MPI_Type_commit(&every_other);
    for (int at = 0; at < 2 * WORDS; at++) ones[at] = 1;

    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, win);
    MPI_Put(ones, 1, every_other, next, 0, WORDS, MPI_LONG, win);
    MPI_Win_flush(next, win);
    MPI_Accumulate(ones, 1, every_other, next, 0, WORDS, MPI_LONG, MPI_SUM, win);
    MPI_Get_accumulate(ones, 1, every_other, results, 1, every_other, next, 0, WORDS, MPI_LONG,
                       MPI_SUM, win);
    MPI_Win_flush(next, win);
    EQ(results[2 * WORDS - 2], 2);
    MPI_Get(results, 1, every_other, next, 0, WORDS, MPI_LONG, win);
    MPI_Win_unlock(next, win);
    EQ(results[2 * WORDS - 2], 3);
    MPI_Type_free(&every_other);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    EQ(MPI_Put(ones, 1, MPI_LONG, ranks, 0, 1, MPI_LONG, win) != MPI_SUCCESS, 1);
    return unused;
}

int main(void) {
    start(ANY_RANKS, MPI_THREAD_MULTIPLE);
    long* memory = NULL;
    MPI_Win_allocate(sizeof(long[WORDS]), sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD, &memory,
                     &win);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK);
    pthread_t thread;
    EQ(pthread_create(&thread, &attributes, operate, NULL), 0);
    pthread_join(thread, NULL);
    MPI_Win_free(&win);
    return finish();
}
