// One-sided requests beside ordinary ones, on any number of ranks.
// With an argument, under MPI_THREAD_MULTIPLE.

#include <pthread.h>

#include "test/mpi/calls/check.h"

enum { LONGS = 1 << 16, MIXED = 6, MANY = 3000, THREADS = 3 };

static int next;
static int previous;

static long value_at(int owner, int index) { return 1000000L * owner + index; }

static void wait_each(int count, MPI_Request* requests) {
    for (int i = 0; i < count; ++i) MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
}

static void test_each(int count, MPI_Request* requests) {
    for (int i = 0, done = 0; i < count; i += done)
        MPI_Test(&requests[i], &done, MPI_STATUS_IGNORE);
}

static void wait_all(int count, MPI_Request* requests) {
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
}

static void test_all(int count, MPI_Request* requests) {
    for (int done = 0; !done;) MPI_Testall(count, requests, &done, MPI_STATUSES_IGNORE);
}

static void wait_any(int count, MPI_Request* requests) {
    for (int i = 0, index = 0; i <= count; ++i) {
        MPI_Waitany(count, requests, &index, MPI_STATUS_IGNORE);
        EQ(index == MPI_UNDEFINED, i == count);
    }
}

static void test_any(int count, MPI_Request* requests) {
    for (int i = 0, index = 0, done = 0; i < count; i += done) {
        MPI_Testany(count, requests, &index, &done, MPI_STATUS_IGNORE);
        if (done) EQ(index == MPI_UNDEFINED, 0);
    }
}

static void finish_some(int count, MPI_Request* requests,
                        int (*some)(int, MPI_Request*, int*, int*, MPI_Status*)) {
    int indices[MIXED];
    int total = 0;
    for (int done = 0; done != MPI_UNDEFINED;
         some(count, requests, &done, indices, MPI_STATUSES_IGNORE)) {
        total += done;
    }
    EQ(total, count);
}

static void wait_some(int count, MPI_Request* requests) {
    finish_some(count, requests, MPI_Waitsome);
}

static void test_some(int count, MPI_Request* requests) {
    finish_some(count, requests, MPI_Testsome);
}

static void through_fortran_handles(int count, MPI_Request* requests) {
    for (int i = 0; i < count; ++i) {
        EQ(MPI_Request_f2c(MPI_Request_c2f(requests[i])) == requests[i], 1);
        for (int done = 0; !done;) MPI_Request_get_status(requests[i], &done, MPI_STATUS_IGNORE);
    }
    wait_all(count, requests);
}

/// The last three longs of the window are for writing.
static void finish_mixed(const struct window* window, void (*finish_all)(int, MPI_Request*),
                         long round) {
    static long fetched[LONGS - 3];
    memset(fetched, 0, sizeof fetched);
    const long one = 1;
    long received = -1;
    long before = -1;
    MPI_Win win = window->win;
    MPI_Request requests[MIXED];
    MPI_Irecv(&received, 1, MPI_LONG, previous, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Rget(fetched, LONGS - 3, MPI_LONG, next, at(window, next, 0), LONGS - 3, MPI_LONG, win,
             &requests[1]);
    MPI_Rput(&round, 1, MPI_LONG, next, at(window, next, LONGS - 1), 1, MPI_LONG, win,
             &requests[2]);
    MPI_Isend(&round, 1, MPI_LONG, next, 0, MPI_COMM_WORLD, &requests[3]);
    MPI_Raccumulate(&one, 1, MPI_LONG, next, at(window, next, LONGS - 2), 1, MPI_LONG, MPI_SUM, win,
                    &requests[4]);
    MPI_Rget_accumulate(&one, 1, MPI_LONG, &before, 1, MPI_LONG, next, at(window, next, LONGS - 3),
                        1, MPI_LONG, MPI_SUM, win, &requests[5]);
    for (int i = 0; i < MIXED; ++i) EQ(requests[i] == MPI_REQUEST_NULL, 0);
    finish_all(MIXED, requests);

    for (int i = 0; i < MIXED; ++i) EQ(requests[i] == MPI_REQUEST_NULL, 1);
    for (int i = 0; i < LONGS - 3; ++i) EQ(fetched[i], value_at(next, i));
    EQ(received, round);
    EQ(before, round);
    MPI_Win_flush(next, win);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_sync(win);
    EQ(window->memory[LONGS - 1], round);
    EQ(window->memory[LONGS - 2], round + 1);
    MPI_Barrier(MPI_COMM_WORLD);
}

/// Every other request is freed at once, so the pool must not hand it out again while it's pending.
static void* free_while_pending(void* argument) {
    const struct window* window = argument;
    long fetched[MANY];
    MPI_Request requests[MANY];
    for (int i = 0; i < MANY; ++i) {
        fetched[i] = -1;
        MPI_Rget(&fetched[i], 1, MPI_LONG, next, at(window, next, i), 1, MPI_LONG, window->win,
                 &requests[i]);
        if (i % 2 == 0) MPI_Request_free(&requests[i]);
    }
    for (int i = MANY - 1; i > 0; i -= 2) {
        EQ(requests[i - 1] == MPI_REQUEST_NULL, 1);
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        EQ(fetched[i], value_at(next, i));
    }
    MPI_Win_flush_local(next, window->win);
    for (int i = 0; i < MANY; ++i) EQ(fetched[i], value_at(next, i));
    return NULL;
}

static void free_while_pending_in_threads(struct window* window) {
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; ++i) {
        EQ(pthread_create(&threads[i], NULL, free_while_pending, window), 0);
    }
    for (int i = 0; i < THREADS; ++i) pthread_join(threads[i], NULL);
}

/// Only the target knows what it has attached, so across a network the request carries the error.
static int get_unattached(const struct window* window, MPI_Request* request) {
    static long fetched;
    return MPI_Rget(&fetched, 1, MPI_LONG, next, at(window, next, LONGS), 1, MPI_LONG, window->win,
                    request);
}

static void end_epoch_that_may_repeat_the_error(MPI_Win win) {
    const int error = MPI_Win_unlock_all(win);
    if (error != MPI_SUCCESS) RAISES(error, MPI_ERR_RMA_RANGE, win);
}

static void failing_requests(void) {
    struct window window = open_window(DYNAMIC, LONGS);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Win_lock_all(0, window.win);
    int error = get_unattached(&window, &request);
    if (error == MPI_SUCCESS) error = MPI_Wait(&request, MPI_STATUS_IGNORE);
    RAISES(error, MPI_ERR_RMA_RANGE, window.win);
    EQ(request == MPI_REQUEST_NULL, 1);
    end_epoch_that_may_repeat_the_error(window.win);

    MPI_Win_lock_all(0, window.win);
    error = get_unattached(&window, &request);
    if (error != MPI_SUCCESS) RAISES(error, MPI_ERR_RMA_RANGE, window.win);
    end_epoch_that_may_repeat_the_error(window.win);
    close_window(&window);
    if (error == MPI_SUCCESS) {
        record_comm_errors(MPI_COMM_WORLD);
        RAISES(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_RMA_RANGE, MPI_WIN_NULL);
    }
}

int main(int argc, char** argv) {
    (void)argv;
    start(argc > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    next = (rank + 1) % ranks;
    previous = (rank + ranks - 1) % ranks;
    void (*const ways[])(int, MPI_Request*) = {wait_each, test_each, wait_all,
                                               test_all,  wait_any,  test_any,
                                               wait_some, test_some, through_fortran_handles};
    for (int flavor = CREATE; flavor <= ALLOCATE; ++flavor) {
        struct window window = open_window(flavor, LONGS);
        MPI_Win_lock_all(0, window.win);
        for (int i = 0; i < LONGS - 3; ++i) window.memory[i] = value_at(rank, i);
        MPI_Win_sync(window.win);
        MPI_Barrier(MPI_COMM_WORLD);
        for (size_t i = 0; i < sizeof ways / sizeof *ways; ++i) {
            finish_mixed(&window, ways[i], (long)i);
        }
        free_while_pending(&window);
        if (argc > 1) free_while_pending_in_threads(&window);
        MPI_Win_unlock_all(window.win);
        close_window(&window);
    }
    failing_requests();
    return finish();
}
