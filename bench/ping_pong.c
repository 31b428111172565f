/* Times three ways to hand one word to a waiting rank, and back.
 *
 *   mpirun -np 2 ./ping_pong
 *
 * Prints "WAY NANOSECONDS" per line, for one direction. The window is allocated. */
#include <farside/notify.h>

#include "timing.h"

enum { DATA = 0, FLAG = 8, WORDS = 16 };

static int rank, peer;
static long turn, notifications;
static volatile long* window;
static MPI_Win win;

static void put_notified(void) {
    MPIX_Put_notify(&turn, 1, MPI_LONG, peer, DATA, 1, MPI_LONG, 0, win);
    MPI_Win_flush_local(peer, win);
}

static void await_notification(void) {
    MPIX_Win_wait_notify(win, 0, ++notifications);
    expect((double)window[DATA], (double)turn);
}

static void put_flagged(void) {
    MPI_Put(&turn, 1, MPI_LONG, peer, DATA, 1, MPI_LONG, win);
    MPI_Win_flush(peer, win);
    MPI_Put(&turn, 1, MPI_LONG, peer, FLAG, 1, MPI_LONG, win);
    MPI_Win_flush(peer, win);
}

static void await_flag(void) {
    while (window[FLAG] != turn) MPI_Win_sync(win);
    expect((double)window[DATA], (double)turn);
}

static void send(void) { MPI_Send(&turn, 1, MPI_LONG, peer, 0, MPI_COMM_WORLD); }

static void receive(void) {
    long word = 0;
    MPI_Recv(&word, 1, MPI_LONG, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    expect((double)word, (double)turn);
}

static inline void there_and_back(void (*give)(void), void (*take)(void)) {
    turn++;
    if (rank == 0) give();
    take();
    if (rank == 1) give();
}

static void notified(void) { there_and_back(put_notified, await_notification); }
static void flagged(void) { there_and_back(put_flagged, await_flag); }
static void two_sided(void) { there_and_back(send, receive); }

static void report(const char* name, void (*action)(void)) {
    const double nanoseconds = time_action(action, 0.01) / 2;
    if (rank == 0) printf("%s %.1f\n", name, nanoseconds);
}

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    peer = 1 - rank;
    MPI_Win_allocate(WORDS * sizeof(long), sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD, &window,
                     &win);
    window[DATA] = window[FLAG] = 0;
    MPIX_Win_set_num_notify(win, MPI_INFO_NULL, 1);

    MPI_Win_lock_all(0, win);
    report("notified", notified);
    report("flagged", flagged);
    report("two_sided", two_sided);
    MPI_Win_unlock_all(win);

    MPI_Win_free(&win);
    MPI_Finalize();
    return 0;
}
