// More ranks than cores take turns at a lock and pass values around a ring. They get the right
// result, and both Farside and Open MPI give up the core while they wait.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "test/mpi/cells.h"

enum { COUNTER, TOKEN, CELLS, ROUNDS = 20 };
static long farside_yields, openmpi_yields;

// Stands in for the C library's, to see who calls it.
__attribute__((visibility("default"))) int sched_yield(void) {
    Dl_info caller;
    const bool ours =
        dladdr(__builtin_return_address(0), &caller) && strstr(caller.dli_fname, "farside_osc");
    __atomic_fetch_add(ours ? &farside_yields : &openmpi_yields, 1, __ATOMIC_RELAXED);
    return (int)syscall(SYS_sched_yield);
}

static void increment_under_lock(const Cells* cells) {
    long value = 0;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, cells->win);
    MPI_Get(&value, 1, MPI_LONG, 0, cell_at(cells, 0, COUNTER), 1, MPI_LONG, cells->win);
    MPI_Win_flush(0, cells->win);
    value++;
    MPI_Put(&value, 1, MPI_LONG, 0, cell_at(cells, 0, COUNTER), 1, MPI_LONG, cells->win);
    MPI_Win_unlock(0, cells->win);
}

static void pass_token(const Cells* cells, long round) {
    const int next = (rank + 1) % ranks;
    const long token = round * ranks + next;
    MPI_Win_fence(MPI_MODE_NOPRECEDE, cells->win);
    MPI_Put(&token, 1, MPI_LONG, next, cell_at(cells, next, TOKEN), 1, MPI_LONG, cells->win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, cells->win);
    EQ(cells->mine[TOKEN], round * ranks + rank);
}

static bool openmpi_yields_when_idle(void) {
    const long before = __atomic_load_n(&openmpi_yields, __ATOMIC_RELAXED);
    for (int poll = 0, found = 0; poll < 100; poll++)
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    return __atomic_load_n(&openmpi_yields, __ATOMIC_RELAXED) > before;
}

int main(void) {
    start(ANY_RANKS, MPI_THREAD_SINGLE);
    for (flavor = 0; flavor < ALL_FLAVORS; flavor++) {
        Cells cells = open_cells(CELLS);
        for (int round = 0; round < ROUNDS; round++) increment_under_lock(&cells);
        MPI_Barrier(MPI_COMM_WORLD);
        for (int round = 0; round < ROUNDS; round++) pass_token(&cells, round);
        if (rank == 0) EQ(cells.mine[COUNTER], ranks * ROUNDS);
        close_cells(&cells);
    }
    long yields = __atomic_load_n(&farside_yields, __ATOMIC_RELAXED);
    MPI_Allreduce(MPI_IN_PLACE, &yields, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    EQ(yields > 0, true);
    EQ(openmpi_yields_when_idle(), true);
    return finish();
}
