// verbs-paths hardware|software [uncounted]
//
// On two ranks with no progress thread: contiguous put and get go by RDMA and need nothing of the
// target. The argument says what the transport's atomics are; a window with acc_single_intrinsic
// must use those of hardware.

#include <sched.h>
#include <stdbool.h>

#include "test/mpi/calls/check.h"

enum {
    ORIGIN = 0,
    TARGET = 1,
    MEDIUM = 1 << 14,
    LARGE = 9 << 17,  // longs: more than Soft-RoCE moves at once
    TICKETS = 50,
};

// Only the component has MPI_T variables.
#if defined(OPEN_MPI) && OMPI_MAJOR_VERSION == 4
static bool can_count = true;
#else
static bool can_count = false;
#endif
static MPI_T_pvar_session session;

/// Counts this rank's operations of one kind by one path, as in "put_rdma", from now on.
static MPI_T_pvar_handle start_counting(const char* kind_and_path) {
    if (!can_count) return MPI_T_PVAR_HANDLE_NULL;
    char name[80];
    (void)snprintf(name, sizeof name, "osc_farside_%s_operations", kind_and_path);
    int index = 0;
    int count = 0;
    MPI_T_pvar_handle handle = MPI_T_PVAR_HANDLE_NULL;
    EQ(MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_COUNTER, &index), MPI_SUCCESS);
    EQ(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count), MPI_SUCCESS);
    return handle;
}

static void expect_count(MPI_T_pvar_handle handle, long long expected) {
    if (!can_count) return;
    unsigned long long value = 0;
    EQ(MPI_T_pvar_read(session, handle, &value), MPI_SUCCESS);
    EQ(value, expected);
}

static long value_at(int index, int longs) { return 1000003L * index + longs; }

static int wrong_values(const long* values, int longs) {
    int wrong = 0;
    for (int i = 0; i < longs; ++i) wrong += values[i] != value_at(i, longs);
    return wrong;
}

static void put_and_get_back(const struct window* window, int longs) {
    long* values = malloc(longs * sizeof(long));
    for (int i = 0; i < longs; ++i) values[i] = value_at(i, longs);
    MPI_Put(values, longs, MPI_LONG, TARGET, at(window, TARGET, 1), longs, MPI_LONG, window->win);
    MPI_Win_flush(TARGET, window->win);
    memset(values, 0, longs * sizeof(long));
    MPI_Get(values, longs, MPI_LONG, TARGET, at(window, TARGET, 1), longs, MPI_LONG, window->win);
    MPI_Win_flush(TARGET, window->win);
    EQ(wrong_values(values, longs), 0);
    free(values);
}

/// The target calls no MPI function until the origin's last put sets the window's first word.
static void transfer_to_a_busy_target(int flavor, int longest) {
    struct window window = open_window(flavor, 1 + longest);
    MPI_Win_lock_all(0, window.win);
    if (rank == ORIGIN) put_and_get_back(&window, MEDIUM);  // connects, and fetches the key
    MPI_Barrier(MPI_COMM_WORLD);

    if (rank == ORIGIN) {
        MPI_T_pvar_handle rdma_puts = start_counting("put_rdma");
        MPI_T_pvar_handle rdma_gets = start_counting("get_rdma");
        put_and_get_back(&window, 1);
        put_and_get_back(&window, 1001);
        put_and_get_back(&window, longest);
        const long done = 1;
        MPI_Put(&done, 1, MPI_LONG, TARGET, at(&window, TARGET, 0), 1, MPI_LONG, window.win);
        MPI_Win_flush(TARGET, window.win);
        expect_count(rdma_puts, 4);
        expect_count(rdma_gets, 3);
    } else {
        while (__atomic_load_n(window.memory, __ATOMIC_ACQUIRE) == 0) sched_yield();
        EQ(wrong_values(window.memory + 1, longest), 0);
    }
    MPI_Win_unlock_all(window.win);
    close_window(&window);
}

/// On a new window, of ranks that are connected, while the target calls no MPI function.
static void lock_a_busy_target(int adapter_locks) {
    enum { BURST = 16, BLOCK = 512, LONGS = 4 * BLOCK };
    struct window window = open_window(CREATE, 1 + LONGS);
    // A window's first exclusive lock tells every node.
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window.win);
    MPI_Win_unlock(rank, window.win);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == ORIGIN) {
        static long values[LONGS];
        const int assertion = adapter_locks ? 0 : MPI_MODE_NOCHECK;
        MPI_Datatype blocks;
        MPI_Type_vector(2, BLOCK, 2 * BLOCK, MPI_LONG, &blocks);
        MPI_Type_commit(&blocks);
        for (int i = 0; i < LONGS; ++i) values[i] = value_at(i, LONGS);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, TARGET, assertion, window.win);
        for (int i = 0; i < BURST; ++i)
            MPI_Put(&values[i], 1, MPI_LONG, TARGET, at(&window, TARGET, 1 + i), 1, MPI_LONG,
                    window.win);
        MPI_Win_unlock(TARGET, window.win);
        MPI_Win_lock(MPI_LOCK_SHARED, TARGET, assertion, window.win);
        MPI_Get(values, 2 * BLOCK, MPI_LONG, TARGET, at(&window, TARGET, 1), 1, blocks, window.win);
        MPI_Win_flush(TARGET, window.win);
        EQ(values[BURST - 1], value_at(BURST - 1, LONGS));
        EQ(values[2 * BLOCK - 1], 0);
        MPI_Put(&values[1], 1, MPI_LONG, TARGET, at(&window, TARGET, 0), 1, MPI_LONG, window.win);
        MPI_Win_unlock(TARGET, window.win);
        MPI_Type_free(&blocks);
    } else {
        while (__atomic_load_n(window.memory, __ATOMIC_ACQUIRE) == 0) sched_yield();
    }
    close_window(&window);
}

/// Both ranks draw tickets from one word of the target's, and add to another by compare-and-swap.
static void draw_tickets(int by_hardware) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "acc_single_intrinsic", "true");
    long* words = NULL;
    MPI_Win win;
    MPI_Win_allocate(2 * sizeof(long), sizeof(long), info, MPI_COMM_WORLD, &words, &win);
    MPI_Info_free(&info);
    words[0] = words[1] = 0;
    MPI_Barrier(MPI_COMM_WORLD);

    MPI_T_pvar_handle rdma_fetches = start_counting("fetch_and_op_rdma");
    MPI_T_pvar_handle rdma_swaps = start_counting("compare_and_swap_rdma");
    int drawn[2 * TICKETS] = {0};
    long long swaps = 0;
    long guess = 0;
    MPI_Win_lock_all(0, win);
    for (int round = 0; round < TICKETS; ++round) {
        const long one = 1;
        long ticket = -1;
        MPI_Fetch_and_op(&one, &ticket, MPI_LONG, TARGET, 0, MPI_SUM, win);
        MPI_Win_flush(TARGET, win);
        if (ticket >= 0 && ticket < 2L * TICKETS) ++drawn[ticket];
        for (long expected = -1; expected != guess; ++swaps) {
            expected = guess;
            const long next = expected + 1;
            MPI_Compare_and_swap(&next, &expected, &guess, MPI_LONG, TARGET, 1, win);
            MPI_Win_flush(TARGET, win);
        }
    }
    MPI_Win_unlock_all(win);

    MPI_Allreduce(MPI_IN_PLACE, drawn, 2 * TICKETS, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int ticket = 0; ticket < 2 * TICKETS; ++ticket) EQ(drawn[ticket], 1);
    if (rank == TARGET) EQ(words[1], 2 * TICKETS);
    if (by_hardware) {
        // The target too, because its CPU's atomics wouldn't exclude the adapter's.
        expect_count(rdma_fetches, TICKETS);
        expect_count(rdma_swaps, swaps);
    }
    MPI_Win_free(&win);
}

int main(int argc, char** argv) {
    start(MPI_THREAD_SINGLE);
    int level = 0;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &level);
    MPI_T_pvar_session_create(&session);
    if (ranks != 2 || argc < 2) {
        (void)fputs("usage: mpirun -np 2 verbs-paths hardware|software [uncounted]\n", stderr);
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    if (argc > 2) can_count = false;

    transfer_to_a_busy_target(CREATE, LARGE);
    transfer_to_a_busy_target(ALLOCATE, MEDIUM);
    transfer_to_a_busy_target(DYNAMIC, MEDIUM);
    lock_a_busy_target(strcmp(argv[1], "hardware") == 0);
    draw_tickets(strcmp(argv[1], "hardware") == 0);

    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
    return finish();
}
