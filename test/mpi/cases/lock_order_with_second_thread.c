// Two ranks take the same two locks in the same order, which can't deadlock. Between rank 0's two
// calls, another of its threads locks an unrelated window.
// ranks: 2
#include <pthread.h>
#include <unistd.h>

#include "test/mpi/check.h"

static MPI_Win first, second, unrelated;

static void* bystander(void* unused) {
    MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, unrelated);
    MPI_Win_unlock(1, unrelated);
    return unused;
}

int main(void) {
    start(2, MPI_THREAD_MULTIPLE);
    long* a = make_window(sizeof(long), sizeof(long), MPI_COMM_WORLD, &first);
    long* b = make_window(sizeof(long), sizeof(long), MPI_COMM_WORLD, &second);
    long* c = make_window(sizeof(long), sizeof(long), MPI_COMM_WORLD, &unrelated);
    if (rank == 1) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, first);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        long from_a = 0, from_b = 0;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, first);
        pthread_t thread;
        pthread_create(&thread, NULL, bystander, NULL);
        pthread_join(thread, NULL);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, second);
        MPI_Get(&from_a, 1, MPI_LONG, 1, 0, 1, MPI_LONG, first);
        MPI_Get(&from_b, 1, MPI_LONG, 1, 0, 1, MPI_LONG, second);
        MPI_Win_unlock(1, first);
        MPI_Win_unlock(1, second);
        EQ(from_a, 7);
        EQ(from_b, 8);
    } else {
        for (double end = MPI_Wtime() + 1; MPI_Wtime() < end; usleep(1000)) {
            int any;
            MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &any, MPI_STATUS_IGNORE);
        }
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, second);
        *a = 7;
        *b = 8;
        MPI_Win_unlock(1, second);
        MPI_Win_unlock(1, first);
    }
    free_window(c, &unrelated);
    free_window(b, &second);
    free_window(a, &first);
    return finish();
}
