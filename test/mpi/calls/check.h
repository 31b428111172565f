#pragma once

// Checks for MPI programs. Rank 0 prints "ok" if no rank's check failed.

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int rank, ranks, failures;
static const char* context = "";

static inline void note_failure(const char* what, int line, const char* got, const char* wanted) {
    if (failures++ >= 10) return;
    (void)fprintf(stderr, "FAIL rank %d line %d %s: %s is %s, not %s\n", rank, line, context, what,
                  got, wanted);
}

#define EQ(got, wanted) check_number((long long)(got), (long long)(wanted), #got, __LINE__)
static inline void check_number(long long got, long long wanted, const char* what, int line) {
    if (got == wanted) return;
    char got_text[24];
    char wanted_text[24];
    (void)snprintf(got_text, sizeof got_text, "%lld", got);
    (void)snprintf(wanted_text, sizeof wanted_text, "%lld", wanted);
    note_failure(what, line, got_text, wanted_text);
}

#define SAME_TEXT(got, wanted) check_text(got, wanted, #got, __LINE__)
static inline void check_text(const char* got, const char* wanted, const char* what, int line) {
    if (strcmp(got, wanted) != 0) note_failure(what, line, got, wanted);
}

/// What the handlers from record_errors() have seen since RAISES last looked.
static struct {
    int calls;
    int error;
    MPI_Win win;  ///< MPI_WIN_NULL for a communicator's handler
} raised;

static inline void record_window_error(MPI_Win* win, int* error, ...) {
    ++raised.calls;
    raised.error = *error;
    raised.win = *win;
}

static inline void record_comm_error(MPI_Comm* comm, int* error, ...) {
    (void)comm;
    ++raised.calls;
    raised.error = *error;
    raised.win = MPI_WIN_NULL;
}

static inline void record_errors(MPI_Win win) {
    MPI_Errhandler handler;
    MPI_Win_create_errhandler(record_window_error, &handler);
    MPI_Win_set_errhandler(win, handler);
    MPI_Errhandler_free(&handler);
}

static inline void record_comm_errors(MPI_Comm comm) {
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(record_comm_error, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
}

/// `call` returns `error`, and raises it once on `win`.
#define RAISES(call, error, win) check_raised(call, error, win, #call, __LINE__)
static inline void check_raised(int returned, int error, MPI_Win win, const char* what, int line) {
    check_number(returned, error, what, line);
    check_number(raised.calls, 1, "the number of calls to the handler", line);
    check_number(raised.error, error, "the handler's error", line);
    check_number(raised.win == win, 1, "whether the handler was the right one", line);
    raised.calls = 0;
}

static inline void start(int thread_level) {
    int provided = 0;
    MPI_Init_thread(NULL, NULL, thread_level, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    EQ(provided, thread_level);
}

static inline int finish(void) {
    EQ(raised.calls, 0);
    PMPI_Allreduce(MPI_IN_PLACE, &failures, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Finalize();
    if (rank == 0 && failures == 0) (void)fputs("ok\n", stdout);
    return failures != 0;
}

enum { CREATE, ALLOCATE, SHARED, DYNAMIC, FLAVORS };

/// A zeroed window of longs on MPI_COMM_WORLD, addressed in bytes.
struct window {
    MPI_Win win;
    int flavor;
    long* memory;
    MPI_Aint* bases;  ///< by rank
};

static inline struct window open_window(int flavor, size_t longs) {
    static const char* const names[FLAVORS] = {"create", "allocate", "shared", "dynamic"};
    context = names[flavor];
    const MPI_Aint size = (MPI_Aint)(longs * sizeof(long));
    struct window made = {MPI_WIN_NULL, flavor, NULL, calloc(ranks, sizeof(MPI_Aint))};
    if (flavor == ALLOCATE) {
        MPI_Win_allocate(size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &made.memory, &made.win);
    } else if (flavor == SHARED) {
        MPI_Win_allocate_shared(size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &made.memory, &made.win);
    } else if (flavor == CREATE) {
        made.memory = malloc(size);
        MPI_Win_create(made.memory, size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &made.win);
    } else {
        made.memory = malloc(size);
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &made.win);
        MPI_Win_attach(made.win, made.memory, size);
        MPI_Get_address(made.memory, &made.bases[rank]);
    }
    memset(made.memory, 0, size);
    record_errors(made.win);
    PMPI_Allgather(MPI_IN_PLACE, 0, MPI_AINT, made.bases, 1, MPI_AINT, MPI_COMM_WORLD);
    return made;
}

static inline MPI_Aint at(const struct window* window, int target, size_t index) {
    return window->bases[target] + (MPI_Aint)(index * sizeof(long));
}

static inline void close_window(struct window* window) {
    EQ(MPI_Win_free(&window->win), MPI_SUCCESS);
    if (window->flavor == CREATE || window->flavor == DYNAMIC) free(window->memory);
    free(window->bases);
    context = "";
}
