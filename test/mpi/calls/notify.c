// Notified access, on two or more ranks of one node. With an argument, on a window that is not
// Farside's.

#include <farside/notify.h>
#include <sched.h>
#include <stdatomic.h>

#include "test/mpi/calls/check.h"

enum { LARGE = 40000, LONGS = 2 * LARGE, COUNTERS = 3, BURST = 500 };
enum Kind { PUT, GET, ACCUMULATE, GET_ACCUMULATE, KINDS };

static long outgoing[LARGE];
static long incoming[LARGE];

/// `count` longs, each `stride` from the last, at the start of rank 1's memory.
struct shape {
    int count;
    int stride;
};

static MPI_Count value_of(MPI_Win win, int index) {
    MPI_Count value = -1;
    MPIX_Win_get_notify_value(win, index, &value);
    return value;
}

static MPI_Count reset(MPI_Win win, int index) {
    MPI_Count value = -1;
    MPIX_Win_reset_notify_value(win, index, &value);
    return value;
}

/// To rank 1's counter 1; the request form if `request` isn't null.
static int issue(enum Kind kind, int n, MPI_Aint where, MPI_Datatype type, MPI_Win win,
                 MPI_Request* request) {
    const long* out = outgoing;
    long* in = incoming;
    switch (kind) {
        case PUT:
            return request ? MPIX_Rput_notify(out, n, MPI_LONG, 1, where, 1, type, 1, win, request)
                           : MPIX_Put_notify(out, n, MPI_LONG, 1, where, 1, type, 1, win);
        case GET:
            return request ? MPIX_Rget_notify(in, n, MPI_LONG, 1, where, 1, type, 1, win, request)
                           : MPIX_Get_notify(in, n, MPI_LONG, 1, where, 1, type, 1, win);
        case ACCUMULATE:
            return request ? MPIX_Raccumulate_notify(out, n, MPI_LONG, 1, where, 1, type, MPI_SUM,
                                                     1, win, request)
                           : MPIX_Accumulate_notify(out, n, MPI_LONG, 1, where, 1, type, MPI_SUM, 1,
                                                    win);
        default:
            return request ? MPIX_Rget_accumulate_notify(out, n, MPI_LONG, in, n, MPI_LONG, 1,
                                                         where, 1, type, MPI_SUM, 1, win, request)
                           : MPIX_Get_accumulate_notify(out, n, MPI_LONG, in, n, MPI_LONG, 1, where,
                                                        1, type, MPI_SUM, 1, win);
    }
}

static long initial(int index) { return 3L * index + 1; }

/// The origin makes no MPI call until the target has seen the notification: they meet at `seen`.
static void be_origin(const struct window* window, enum Kind kind, struct shape shape,
                      int with_request, atomic_int* seen) {
    MPI_Datatype type;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Type_vector(shape.count, 1, shape.stride, MPI_LONG, &type);
    MPI_Type_commit(&type);
    memset(incoming, 0, shape.count * sizeof(long));
    EQ(issue(kind, shape.count, at(window, 1, 0), type, window->win,
             with_request ? &request : NULL),
       MPI_SUCCESS);
    while (!atomic_exchange(seen, 0)) sched_yield();

    EQ(request != MPI_REQUEST_NULL, with_request);
    if (with_request) {
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        MPI_Win_flush_local(1, window->win);
    }
    for (int i = 0; (kind == GET || kind == GET_ACCUMULATE) && i < shape.count; ++i) {
        EQ(incoming[i], initial(i * shape.stride));
    }
    MPI_Win_flush(1, window->win);
    MPI_Type_free(&type);
}

/// Checks the data from its end, which arrives last, and spoils it for any read still to come.
static void be_target(const struct window* window, enum Kind kind, struct shape shape,
                      atomic_int* seen) {
    if (shape.stride == 1) {
        MPIX_Win_wait_notify(window->win, 1, 1);
    } else {
        while (value_of(window->win, 1) == 0) sched_yield();
    }
    for (int i = shape.count * shape.stride - 1; i >= 0; --i) {
        const int written = kind != GET && i % shape.stride == 0;
        const long kept = written && kind == PUT ? 0 : initial(i);
        EQ(window->memory[i], kept + (written ? outgoing[i / shape.stride] : 0));
        window->memory[i] = -1;
    }
    atomic_store(seen, 1);
}

static void one_operation(const struct window* window, enum Kind kind, struct shape shape,
                          int with_request, atomic_int* seen) {
    for (int i = 0; rank == 1 && i < shape.count * shape.stride; ++i)
        window->memory[i] = initial(i);
    MPI_Win_sync(window->win);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) be_origin(window, kind, shape, with_request, seen);
    if (rank == 1) be_target(window, kind, shape, seen);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int index = 0; index < COUNTERS; ++index) {
        EQ(reset(window->win, index), rank == 1 && index == 1);
    }
}

/// Every rank adds to rank 0, which takes the counts away while they are arriving.
static void reset_loses_no_count(const struct window* window) {
    static const long one = 1;
    window->memory[0] = 0;
    MPI_Win_sync(window->win);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Count total = 0;
    for (int i = 0; i < BURST; ++i) {
        MPIX_Accumulate_notify(&one, 1, MPI_LONG, 0, at(window, 0, 0), 1, MPI_LONG, MPI_SUM, 2,
                               window->win);
        if (rank == 0) total += reset(window->win, 2);
    }
    if (rank == 0) {
        MPIX_Win_wait_notify(window->win, 2, (MPI_Count)BURST * ranks - total);
        EQ(window->memory[0], BURST * ranks);
    }
    MPI_Win_flush(0, window->win);
    MPI_Barrier(MPI_COMM_WORLD);
    EQ(total + reset(window->win, 2), rank == 0 ? BURST * ranks : 0);
}

static void wrong_arguments(const struct window* window) {
    MPI_Win win = window->win;
    const MPI_Aint where = at(window, 0, 1);
    const long data = 9;
    MPI_Count value = 0;
    MPI_Request request;
    int count = 0;
    window->memory[1] = 0;
    MPI_Barrier(MPI_COMM_WORLD);

    // Rank 0 has the fewest counters, and it is the target's that count.
    const int bad_indices[] = {-1, COUNTERS};
    for (int i = 0; i < 2; ++i) {
        RAISES(MPIX_Put_notify(&data, 1, MPI_LONG, 0, where, 1, MPI_LONG, bad_indices[i], win),
               MPI_ERR_ARG, win);
    }
    RAISES(MPIX_Win_get_notify_value(win, COUNTERS + rank, &value), MPI_ERR_ARG, win);
    RAISES(MPIX_Win_reset_notify_value(win, -1, &value), MPI_ERR_ARG, win);
    RAISES(MPIX_Win_wait_notify(win, COUNTERS + rank, 1), MPI_ERR_ARG, win);
    RAISES(MPIX_Win_get_notify_value(win, 0, NULL), MPI_ERR_ARG, win);
    RAISES(MPIX_Win_get_num_notify(win, ranks, &count), MPI_ERR_RANK, win);
    RAISES(MPIX_Put_notify(&data, 1, MPI_LONG, ranks, where, 1, MPI_LONG, 0, win), MPI_ERR_RANK,
           win);
    RAISES(MPIX_Put_notify(&data, -1, MPI_LONG, 0, where, 1, MPI_LONG, 0, win), MPI_ERR_COUNT, win);
    RAISES(MPIX_Rput_notify(&data, 1, MPI_LONG, 0, where, 1, MPI_DATATYPE_NULL, 0, win, &request),
           MPI_ERR_TYPE, win);
    RAISES(MPIX_Rput_notify(&data, 1, MPI_LONG, 0, where, 1, MPI_LONG, 0, win, NULL), MPI_ERR_ARG,
           win);
    RAISES(MPIX_Accumulate_notify(&data, 1, MPI_LONG, 0, where, 1, MPI_LONG, MPI_NO_OP, 0, win),
           MPI_ERR_OP, win);
    RAISES(MPIX_Accumulate_notify(&data, 1, MPI_DOUBLE, 0, where, 1, MPI_LONG, MPI_SUM, 0, win),
           MPI_ERR_TYPE, win);

    EQ(MPIX_Rput_notify(&data, 1, MPI_LONG, MPI_PROC_NULL, 0, 1, MPI_LONG, 0, win, &request),
       MPI_SUCCESS);
    EQ(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    EQ(MPIX_Win_wait_notify(win, 0, -1), MPI_SUCCESS);
    MPI_Win_flush_all(win);
    MPI_Barrier(MPI_COMM_WORLD);
    EQ(value_of(win, 0), 0);
    EQ(window->memory[1], 0);
}

static void within_fences_then_new_counters(const struct window* window) {
    MPI_Win win = window->win;
    const int next = (rank + 1) % ranks;
    MPI_Win_fence(0, win);
    MPIX_Put_notify(outgoing, 1, MPI_LONG, next, at(window, next, 1), 1, MPI_LONG, 0, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    EQ(value_of(win, 0), 1);
    EQ(window->memory[1], outgoing[0]);

    MPI_Count value = 0;
    RAISES(MPIX_Win_set_num_notify(win, MPI_INFO_NULL, -1), MPI_ERR_ARG, win);
    // One rank's mistake leaves it its counters, and keeps nobody waiting.
    if (rank == 0) {
        RAISES(MPIX_Win_set_num_notify(win, MPI_INFO_NULL, -1), MPI_ERR_ARG, win);
    } else {
        EQ(MPIX_Win_set_num_notify(win, MPI_INFO_NULL, 1), MPI_SUCCESS);
    }
    EQ(value_of(win, 0), rank == 0 ? 1 : 0);
    EQ(MPIX_Win_set_num_notify(win, MPI_INFO_NULL, 1), MPI_SUCCESS);
    EQ(value_of(win, 0), 0);
    RAISES(MPIX_Win_get_notify_value(win, 1, &value), MPI_ERR_ARG, win);
}

static void notify_on(int flavor, atomic_int* seen) {
    static const struct shape shapes[] = {{0, 1}, {1, 1}, {7, 2}, {LARGE, 1}, {LARGE, 2}};
    struct window window = open_window(flavor, LONGS);
    int count = -1;
    MPIX_Win_get_num_notify(window.win, 1, &count);
    EQ(count, 0);
    MPIX_Win_set_num_notify(window.win, MPI_INFO_NULL, COUNTERS + rank);
    for (int peer = 0; peer < ranks; ++peer) {
        MPIX_Win_get_num_notify(window.win, peer, &count);
        EQ(count, COUNTERS + peer);
    }

    MPI_Win_lock_all(0, window.win);
    for (size_t shape = 0; shape < sizeof shapes / sizeof *shapes; ++shape) {
        for (int form = 0; form < 2 * KINDS; ++form) {
            one_operation(&window, form / 2, shapes[shape], form % 2, seen);
        }
    }
    reset_loses_no_count(&window);
    wrong_arguments(&window);
    MPI_Win_unlock_all(window.win);
    within_fences_then_new_counters(&window);
    close_window(&window);
}

static void foreign_window(void) {
    struct window window = open_window(ALLOCATE, 1);
    MPI_Win win = window.win;
    MPI_Count value = 0;
    MPI_Request request;
    int count = 0;
    RAISES(MPIX_Win_set_num_notify(win, MPI_INFO_NULL, 1), MPI_ERR_WIN, win);
    RAISES(MPIX_Win_get_num_notify(win, 0, &count), MPI_ERR_WIN, win);
    RAISES(MPIX_Win_get_notify_value(win, 0, &value), MPI_ERR_WIN, win);
    RAISES(MPIX_Win_reset_notify_value(win, 0, &value), MPI_ERR_WIN, win);
    RAISES(MPIX_Win_wait_notify(win, 0, 1), MPI_ERR_WIN, win);
    for (int form = 0; form < 2 * KINDS; ++form) {
        RAISES(issue(form / 2, 1, 0, MPI_LONG, win, form % 2 ? &request : NULL), MPI_ERR_WIN, win);
    }
    close_window(&window);

#ifdef OPEN_MPI  // the MPI itself raises this one, and MPICH does so several times
    record_comm_errors(MPI_COMM_WORLD);
    RAISES(MPIX_Win_wait_notify(MPI_WIN_NULL, 0, 1), MPI_ERR_WIN, MPI_WIN_NULL);
#endif
}

int main(int argc, char** argv) {
    (void)argv;
    start(MPI_THREAD_SINGLE);
    if (argc > 1) {
        foreign_window();
        return finish();
    }
    for (int i = 0; i < LARGE; ++i) outgoing[i] = 1000003L * (i + 1);

    struct window meeting_place = open_window(SHARED, 1);
    atomic_int* seen = NULL;
    MPI_Aint size = 0;
    int unit = 0;
    MPI_Win_shared_query(meeting_place.win, 0, &size, &unit, &seen);
    for (int flavor = 0; flavor < FLAVORS; ++flavor) notify_on(flavor, seen);
    close_window(&meeting_place);
    return finish();
}
