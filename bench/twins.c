// twins allocate|create [ROW...]      on two ranks
//
// Each row is one exchange written twice: with one-sided calls, and with the MPI's own sends and
// receives. It prints the row, nanoseconds per step for each, and one-sided time over two-sided.
// The twins alternate, and the median pair counts. Every step's data is checked. The mean leaves
// out the rows with notified access, which is no part of MPI.
#include <farside/notify.h>
#include <math.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST = 1 << 17, PAIRS = 9 };  // words in the longest exchange
static int rank, peer, words;
static long *window, *inbox, *outbox, step,
    notifications;  // the window: an inbox, an outbox and a flag
static MPI_Win win;
static MPI_Group other;

static void fill(void) { outbox[0] = outbox[words - 1] = ++step; }
static void check(void) {
    if (inbox[0] == step && inbox[words - 1] == step) return;
    fprintf(stderr, "rank %d has %ld in step %ld\n", rank, inbox[words - 1], step);
    MPI_Abort(MPI_COMM_WORLD, 1);
}
static void put(void) { MPI_Put(outbox, words, MPI_LONG, peer, 0, words, MPI_LONG, win); }
static void get(void) { MPI_Get(inbox, words, MPI_LONG, peer, MOST, words, MPI_LONG, win); }

static void sends_halo(void) {
    MPI_Request requests[2];
    fill();
    MPI_Irecv(inbox, words, MPI_LONG, peer, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(outbox, words, MPI_LONG, peer, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    check();
}
static void sends_pipeline(void) {
    if (rank == 0) {
        fill();
        MPI_Send(outbox, words, MPI_LONG, peer, 0, MPI_COMM_WORLD);
    } else {
        ++step;
        MPI_Recv(inbox, words, MPI_LONG, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        check();
    }
}
static void sends_ping_pong(void) {
    fill();
    if (rank == 0) MPI_Send(outbox, words, MPI_LONG, peer, 0, MPI_COMM_WORLD);
    MPI_Recv(inbox, words, MPI_LONG, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    check();
    if (rank == 1) MPI_Send(outbox, words, MPI_LONG, peer, 0, MPI_COMM_WORLD);
}

static void pscw_halo(void (*move)(void)) {
    fill();
    MPI_Win_post(other, 0, win);
    MPI_Win_start(other, 0, win);
    move();
    MPI_Win_complete(win);
    MPI_Win_wait(win);
    check();
}
static void pscw_put_halo(void) { pscw_halo(put); }
static void pscw_get_halo(void) { pscw_halo(get); }
static void pscw_pipeline(void) {
    if (rank == 0) {
        fill();
        MPI_Win_start(other, 0, win);
        put();
        MPI_Win_complete(win);
    } else {
        ++step;
        MPI_Win_post(other, 0, win);
        MPI_Win_wait(win);
        check();
    }
}
static void fence_halo(int opening, int closing) {
    fill();
    MPI_Win_fence(opening, win);
    put();
    MPI_Win_fence(closing, win);
    check();
}
static void fence_plain_halo(void) { fence_halo(0, 0); }
static void fence_asserted_halo(void) {
    fence_halo(MPI_MODE_NOPRECEDE, MPI_MODE_NOSTORE | MPI_MODE_NOSUCCEED);
}
// Data, a flush and a flag, which is how OpenSHMEM and coarray runtimes signal.
static void signal_peer(void) {
    put();
    MPI_Win_flush(peer, win);
    MPI_Accumulate(&step, 1, MPI_LONG, peer, 2 * MOST, 1, MPI_LONG, MPI_REPLACE, win);
    MPI_Win_flush(peer, win);
}
static void flag_ping_pong(void) {
    fill();
    if (rank == 0) signal_peer();
    for (long seen = 0; seen != step; MPI_Win_flush(rank, win))
        MPI_Fetch_and_op(NULL, &seen, MPI_LONG, rank, 2 * MOST, MPI_NO_OP, win);
    MPI_Win_sync(win);
    check();
    if (rank == 1) signal_peer();
}
static void notify_peer(void) {
    MPIX_Put_notify(outbox, words, MPI_LONG, peer, 0, words, MPI_LONG, 0, win);
    MPI_Win_flush_local(peer, win);
}
static void notified_ping_pong(void) {
    fill();
    if (rank == 0) notify_peer();
    MPIX_Win_wait_notify(win, 0, ++notifications);
    check();
    if (rank == 1) notify_peer();
}

static const struct row {
    const char* name;
    int words;
    void (*one_sided)(void), (*two_sided)(void);
} rows[] = {
    {"pscw_halo_8B", 1, pscw_put_halo, sends_halo},
    {"pscw_halo_4KiB", 512, pscw_put_halo, sends_halo},
    {"pscw_halo_64KiB", 8192, pscw_put_halo, sends_halo},
    {"pscw_halo_1MiB", MOST, pscw_put_halo, sends_halo},
    {"pscw_get_4KiB", 512, pscw_get_halo, sends_halo},
    {"pscw_pipeline_8B", 1, pscw_pipeline, sends_pipeline},
    {"pscw_pipeline_4KiB", 512, pscw_pipeline, sends_pipeline},
    {"fence_halo_4KiB", 512, fence_plain_halo, sends_halo},
    {"fence_halo_1MiB", MOST, fence_plain_halo, sends_halo},
    {"asserted_halo_8B", 1, fence_asserted_halo, sends_halo},
    {"asserted_halo_64KiB", 8192, fence_asserted_halo, sends_halo},
    {"flag_ping_pong_4KiB", 512, flag_ping_pong, sends_ping_pong},
    {"notified_8B", 1, notified_ping_pong, sends_ping_pong},
    {"notified_4KiB", 512, notified_ping_pong, sends_ping_pong},
    {"notified_64KiB", 8192, notified_ping_pong, sends_ping_pong},
};

static double nanoseconds(void (*exchange)(void), int steps) {
    const bool is_passive = exchange == flag_ping_pong || exchange == notified_ping_pong;
    if (is_passive) MPI_Win_lock_all(0, win);
    MPI_Barrier(MPI_COMM_WORLD);
    double time = MPI_Wtime();
    for (int i = 0; i < steps; ++i) exchange();
    time = (MPI_Wtime() - time) / steps * 1e9;
    if (is_passive) MPI_Win_unlock_all(win);
    if (exchange == fence_plain_halo) MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    MPI_Allreduce(MPI_IN_PLACE, &time, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return time;
}

struct pair {
    double one, two;
};
static int by_ratio(const void* left, const void* right) {
    const struct pair *a = left, *b = right;
    return (a->one / a->two > b->one / b->two) - (a->one / a->two < b->one / b->two);
}

int main(int argc, char** argv) {
    int ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (ranks != 2 || argc < 2) {
        fputs("usage, on two ranks: twins allocate|create [ROW...]\n", stderr);
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    peer = 1 - rank;
    const MPI_Aint bytes = (2 * MOST + 8) * sizeof(long);
    if (strcmp(argv[1], "allocate") == 0) {
        MPI_Win_allocate(bytes, sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD, &window, &win);
    } else {
        window = malloc(bytes);
        MPI_Win_create(window, bytes, sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    }
    memset(window, 0, bytes);
    inbox = window, outbox = window + MOST;
    MPIX_Win_set_num_notify(win, MPI_INFO_NULL, 1);
    MPI_Group world;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &peer, &other);

    double logs = 0, worst = 0;
    int timed = 0;
    for (const struct row* row = rows; row < rows + sizeof rows / sizeof *rows; ++row) {
        int wanted = argc == 2;
        for (int i = 2; i < argc; ++i) wanted |= strcmp(argv[i], row->name) == 0;
        if (!wanted) continue;
        words = row->words;
        nanoseconds(row->two_sided, 20);
        const int steps = 20 + 1e7 / nanoseconds(row->one_sided, 20);
        struct pair pairs[PAIRS];
        for (int i = 0; i < PAIRS; ++i) {
            pairs[i].one = nanoseconds(row->one_sided, steps);
            pairs[i].two = nanoseconds(row->two_sided, steps);
        }
        qsort(pairs, PAIRS, sizeof *pairs, by_ratio);
        const struct pair median = pairs[PAIRS / 2];
        const double ratio = median.one / median.two;
        if (rank == 0)
            printf("%-20s %9.0f %9.0f %6.2f\n", row->name, median.one, median.two, ratio);
        if (row->one_sided == notified_ping_pong) continue;
        logs += log(ratio), worst = fmax(worst, ratio), ++timed;
    }
    if (rank == 0 && timed != 0) printf("geomean %.2f worst %.2f\n", exp(logs / timed), worst);
    MPI_Win_free(&win);
    MPI_Finalize();
}
