// A large operation with a request may go on after its call. It still keeps its datatypes, its
// place among accumulates, and its part in every kind of completion.
// ranks: 2
#include "test/mpi/check.h"
enum { WORDS = 5 << 15, TARGET = 1 };
static long mine[2 * WORDS], seen[WORDS];

static int count_other_than(long value) {
    int count = 0;
    for (int i = 0; i < WORDS; i++) count += seen[i] != value;
    return count;
}

static void set_mine(long value) {
    for (int i = 0; i < 2 * WORDS; i++) mine[i] = i % 2 ? -1 : value;
}

static void run(MPI_Win win) {
    MPI_Datatype even;
    MPI_Request requests[2];
    const long last = 9;
    long fetched = 0;

    set_mine(5);
    MPI_Type_vector(WORDS, 1, 2, MPI_LONG, &even);
    MPI_Type_commit(&even);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, TARGET, 0, win);
    MPI_Rput(mine, 1, even, TARGET, 0, WORDS, MPI_LONG, win, &requests[0]);
    MPI_Win_unlock(TARGET, win);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);

    MPI_Win_lock_all(0, win);
    MPI_Raccumulate(mine, 1, even, TARGET, 0, WORDS, MPI_LONG, MPI_SUM, win, &requests[0]);
    MPI_Rget_accumulate(mine, 1, even, seen, WORDS, MPI_LONG, TARGET, 0, WORDS, MPI_LONG, MPI_SUM,
                        win, &requests[1]);
    MPI_Fetch_and_op(&last, &fetched, MPI_LONG, TARGET, WORDS - 1, MPI_NO_OP, win);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Win_flush(TARGET, win);
    EQ(count_other_than(10), 0);
    EQ(fetched, 15);

    MPI_Raccumulate(mine, 1, even, TARGET, 0, WORDS, MPI_LONG, MPI_SUM, win, &requests[0]);
    MPI_Type_free(&even);
    MPI_Win_flush_local(TARGET, win);
    set_mine(1000);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    MPI_Win_flush_all(win);
    MPI_Rget(seen, WORDS, MPI_LONG, TARGET, 0, WORDS, MPI_LONG, win, &requests[0]);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    EQ(count_other_than(20), 0);
    MPI_Win_unlock_all(win);
}

int main(void) {
    start(2, MPI_THREAD_SINGLE);
    flavor = HEAP;
    MPI_Win win;
    long* base = make_window(sizeof seen, sizeof(long), MPI_COMM_WORLD, &win);
    if (rank == 0) run(win);
    MPI_Barrier(MPI_COMM_WORLD);
    free_window(base, &win);
    return finish();
}
