// faults FAULT [COMMAND]
//
// Rank 1 holds a lock that rank 0 wants, and then meets FAULT:
//   slow    computes for longer than osc_farside_peer_timeout, which should be 2
//   paused  is stopped for longer than that, as at a breakpoint
//   killed  gets SIGKILL
//   cut     runs COMMAND, which cuts its link
// Rank 0 says whether it got the lock, and whether operations on rank 1 then completed.
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "test/mpi/cells.h"

enum { VICTIM = 1, MARK = 42, BULK = 1 << 18 };

static void stop_for_a_while(void) {
    struct sigevent resume = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
    const struct itimerspec later = {.it_value.tv_sec = 4, .it_interval.tv_nsec = 100000000};
    timer_t timer;
    EQ(timer_create(CLOCK_MONOTONIC, &resume, &timer), 0);
    EQ(timer_settime(timer, 0, &later, NULL), 0);
    (void)raise(SIGSTOP);
    timer_delete(timer);
}

static void suffer(const char* fault, const char* command) {
    if (strcmp(fault, "slow") == 0) sleep(3);
    if (strcmp(fault, "paused") == 0) stop_for_a_while();
    if (strcmp(fault, "killed") == 0) (void)raise(SIGKILL);
    if (strcmp(fault, "cut") == 0) {
        if (system(command) != 0) MPI_Abort(MPI_COMM_WORLD, 2);
        for (;;) pause();
    }
}

// MPI may report the failure at any of the calls.
static bool fetch_under_lock(const Cells* cells, long* value) {
    const int locked = MPI_Win_lock(MPI_LOCK_EXCLUSIVE, VICTIM, 0, cells->win);
    if (locked != MPI_SUCCESS) return false;
    const int posted = MPI_Get(value, 1, MPI_LONG, VICTIM, 0, 1, MPI_LONG, cells->win);
    return MPI_Win_unlock(VICTIM, cells->win) == MPI_SUCCESS && posted == MPI_SUCCESS;
}

// Large enough for RDMA, whose transport holds the buffer until it is made to let go.
static long bulk[BULK];
static void start_bulk(const Cells* cells) {
    const MPI_Aint half = BULK / 2;
    MPI_Get(bulk, (int)half, MPI_LONG, VICTIM, cell_at(cells, VICTIM, 1), (int)half, MPI_LONG,
            cells->win);
    MPI_Put(bulk + half, (int)half, MPI_LONG, VICTIM, cell_at(cells, VICTIM, 1 + half), (int)half,
            MPI_LONG, cells->win);
}

static bool put_completes(const Cells* cells) {
    static const long value = 1;
    return MPI_Put(&value, 1, MPI_LONG, VICTIM, 0, 1, MPI_LONG, cells->win) == MPI_SUCCESS &&
           MPI_Win_flush(VICTIM, cells->win) == MPI_SUCCESS;
}

int main(int count, char** arguments) {
    start(2, MPI_THREAD_SINGLE);
    const char* fault = count > 1 ? arguments[1] : "";
    flavor = ALLOCATE;
    Cells locked = open_cells(1);
    flavor = HEAP;
    Cells open = open_cells(1 + BULK);
    MPI_Win_set_errhandler(locked.win, MPI_ERRORS_RETURN);
    MPI_Win_set_errhandler(open.win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, open.win);
    if (rank == VICTIM) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, VICTIM, 0, locked.win);
    } else {
        start_bulk(&open);
        EQ(put_completes(&open), true);
    }
    MPI_Barrier(MPI_COMM_WORLD);

    if (rank == VICTIM) {
        // Rank 0 has left the barrier, so what follows is between the windows alone.
        while (peek_cell(&open, 0) != 2) MPI_Win_sync(open.win);
        suffer(fault, count > 2 ? arguments[2] : "false");
        locked.mine[0] = MARK;
        MPI_Win_unlock(VICTIM, locked.win);
    } else {
        const long one = 1;
        long value = 0;
        MPI_Accumulate(&one, 1, MPI_LONG, VICTIM, 0, 1, MPI_LONG, MPI_SUM, open.win);
        MPI_Win_flush(VICTIM, open.win);
        usleep(100000);
        start_bulk(&open);
        const bool got_lock = fetch_under_lock(&locked, &value);
        printf("lock %s, put %s\n", got_lock ? "granted" : "failed",
               put_completes(&open) ? "completed" : "failed");
        (void)fflush(stdout);
        if (!got_lock) _Exit(3);
        EQ(value, MARK);
    }
    MPI_Win_unlock_all(open.win);
    close_cells(&open);
    flavor = ALLOCATE;
    close_cells(&locked);
    return finish();
}
