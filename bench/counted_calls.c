// The calls whose instructions bench/instructions counts. Rank 0 makes them, under Callgrind.

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

enum { ROUNDS = 50, BURST = 64 };
enum Call { PUT, GET, ACCUMULATE, SHARED_LOCK, EXCLUSIVE_LOCK_AND_UNLOCK, CALLS };
static const char* const names[] = {"put", "get", "accumulate", "shared lock",
                                    "exclusive lock and unlock"};

static void operate(enum Call call, MPI_Win win) {
    static long words[BURST];
    CALLGRIND_TOGGLE_COLLECT;
    for (int at = 0; at < BURST; at++) {
        long* word = &words[at];
        if (call == PUT) MPI_Put(word, 1, MPI_LONG, 1, at, 1, MPI_LONG, win);
        if (call == GET) MPI_Get(word, 1, MPI_LONG, 1, at, 1, MPI_LONG, win);
        if (call == ACCUMULATE) MPI_Accumulate(word, 1, MPI_LONG, 1, at, 1, MPI_LONG, MPI_SUM, win);
    }
    CALLGRIND_TOGGLE_COLLECT;
    MPI_Win_flush(1, win);
}

// Calls that wait for the target are left out, since their count depends on how long that takes.
static void lock(enum Call call, MPI_Win win) {
    // After a pause, such as a dump, the first few unlocks also make progress.
    for (int left = BURST; call != SHARED_LOCK && left > 0; left--) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
        MPI_Win_unlock(1, win);
    }
    CALLGRIND_TOGGLE_COLLECT;
    MPI_Win_lock(call == SHARED_LOCK ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, 1, 0, win);
    if (call != SHARED_LOCK) MPI_Win_unlock(1, win);
    CALLGRIND_TOGGLE_COLLECT;
    if (call == SHARED_LOCK) MPI_Win_unlock(1, win);
}

// Each round is a dump of its own, labelled with the call and how many of them it holds.
static void count(enum Call call, MPI_Win win) {
    char label[64];
    (void)snprintf(label, sizeof label, "%s/%d", names[call], call < SHARED_LOCK ? BURST : 1);
    if (call < SHARED_LOCK) MPI_Win_lock_all(0, win);
    for (int round = 0; round < ROUNDS; round++) {
        call < SHARED_LOCK ? operate(call, win) : lock(call, win);
        CALLGRIND_DUMP_STATS_AT(label);
    }
    if (call < SHARED_LOCK) MPI_Win_unlock_all(win);
}

// With an argument, the target is reached by messages.
int main(int argc, char** argv) {
    int rank;
    long* memory;
    MPI_Win win;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Win_allocate(sizeof(long[BURST]), sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD, &memory,
                     &win);
    // The first operation leaves some set-up to a thread, which Valgrind runs only in a pause.
    MPI_Win_fence(0, win);
    MPI_Put(&rank, 1, MPI_INT, rank, 0, 1, MPI_INT, win);
    usleep(200000);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    CALLGRIND_START_INSTRUMENTATION;
    const enum Call end = argc > 1 ? EXCLUSIVE_LOCK_AND_UNLOCK : CALLS;
    for (enum Call call = PUT; rank == 0 && call < end; call++) count(call, win);
    CALLGRIND_STOP_INSTRUMENTATION;
    MPI_Win_free(&win);
    MPI_Finalize();
    return 0;
}
