// neighbours PROPERTY...: what ranks of one node can count on. Each property says what it needs.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/mpi/cells.h"

enum { KIB = 1024, MIB = KIB * KIB };

// The storage of the segments that this process has made.
static long shared_bytes(void) {
    long total = 0;
    for (int descriptor = 3; descriptor < 1024; descriptor++) {
        char path[32], target[32] = "";
        struct stat file;
        (void)snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
        if (readlink(path, target, sizeof target - 1) > 0 && strstr(target, "memfd:farside") &&
            fstat(descriptor, &file) == 0) {
            total += file.st_blocks * 512;
        }
    }
    EQ(total > 0, true);
    return total;
}

static void pages_come_when_touched(void) {
    for (flavor = ALLOCATE; flavor <= CREATE; flavor++) {
        MPI_Win win;
        char* memory = make_window(256L * MIB, 1, MPI_COMM_WORLD, &win);
        const long before = shared_bytes();
        EQ(before < 4L * MIB, true);
        memset(memory, 1, MIB);
        EQ(shared_bytes() - before > MIB / 2, true);
        free_window(memory, &win);
    }
}

// For some dozens of ranks.
static void pairs_cost_no_memory(void) {
    flavor = HEAP;
    Cells cells = open_cells(ranks);
    const long mine = rank;
    MPI_Win_fence(0, cells.win);
    for (int to = 0; to < ranks; to++)
        MPI_Put(&mine, 1, MPI_LONG, to, cell_at(&cells, to, rank), 1, MPI_LONG, cells.win);
    MPI_Win_fence(0, cells.win);
    for (int from = 0; from < ranks; from++) EQ(cells.mine[from], from);
    EQ(shared_bytes() < 128L * KIB, true);
    close_cells(&cells);
}

static void a_childs_stores_stay_its_own(void) {
    int* number = NULL;
    number = alloc_shared(sizeof *number);
    *number = 1;
    const pid_t child = fork();
    if (child == 0) _exit(++*number);
    int status = 0;
    waitpid(child, &status, 0);
    EQ(WEXITSTATUS(status), 2);
    EQ(*number, 1);
    MPI_Free_mem(number);
}

// Without a progress thread, so that only load and store can end the target's wait.
static void attached_memory_needs_no_target(void) {
    long* flag = NULL;
    MPI_Win win;
    MPI_Aint address;
    flag = alloc_shared(sizeof *flag);
    *flag = 0;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_attach(win, flag, sizeof *flag);
    MPI_Get_address(flag, &address);
    MPI_Bcast(&address, 1, MPI_AINT, 0, MPI_COMM_WORLD);
    for (long value = 1; rank == 1 && value <= 3; value++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        MPI_Accumulate(&value, 1, MPI_LONG, 0, address, 1, MPI_LONG, MPI_SUM, win);
        MPI_Win_unlock(0, win);
    }
    while (rank == 0 && __atomic_load_n(flag, __ATOMIC_ACQUIRE) != 6) sched_yield();
    MPI_Win_free(&win);
    MPI_Free_mem(flag);
}

static long* trap;
static int trapped, freed;

// NOLINTBEGIN(bugprone-signal-handler): both are bare system calls
static void stay_trapped(int signal_number) {
    (void)signal_number;
    __atomic_store_n(&trapped, 1, __ATOMIC_RELEASE);
    while (!__atomic_load_n(&freed, __ATOMIC_ACQUIRE)) sched_yield();
    mprotect(trap, sizeof *trap, PROT_READ);
}
// NOLINTEND(bugprone-signal-handler)

static void* work_beside_trap(void* cells) {
    while (!__atomic_load_n(&trapped, __ATOMIC_ACQUIRE)) sched_yield();
    for (long round = 0; round < 100; round++) EQ(fetch_cell(cells, 1, 0, MPI_SUM, 1), round);
    __atomic_store_n(&freed, 1, __ATOMIC_RELEASE);
    return NULL;
}

// One thread stops in the middle of a put, on a page fault, until another has used its own window.
static void threads_on_other_windows_go_on(void) {
    flavor = HEAP;
    Cells cells[] = {open_cells(1), open_cells(1)};
    for (int which = 0; which < 2; which++) MPI_Win_lock_all(0, cells[which].win);
    if (rank == 0) {
        pthread_t other;
        trap = mmap(NULL, sizeof *trap, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        (void)signal(SIGSEGV, stay_trapped);
        EQ(pthread_create(&other, NULL, work_beside_trap, &cells[1]), 0);
        MPI_Put(trap, 1, MPI_LONG, 1, 0, 1, MPI_LONG, cells[0].win);
        pthread_join(other, NULL);
        (void)signal(SIGSEGV, SIG_DFL);
    }
    for (int which = 0; which < 2; which++) MPI_Win_unlock_all(cells[which].win);
    for (int which = 0; which < 2; which++) close_cells(&cells[which]);
}

// Long enough for each size to be timed, more than once, and to go every way that it can.
static void every_way_moves_the_same_data(void) {
    enum { MOST = 16 * KIB };
    static long out[MOST], back[MOST];
    flavor = HEAP;
    Cells cells = open_cells(MOST);
    const int peer = (rank + 1) % ranks;
    MPI_Win_lock_all(0, cells.win);
    for (int count = 130; count <= MOST; count = 2 * count - 3) {
        for (long round = 0; round < 100; round++) {
            for (int i = 0; i < count; i++) out[i] = round * MOST + i;
            MPI_Put(out, count, MPI_LONG, peer, 0, count, MPI_LONG, cells.win);
            MPI_Win_flush(peer, cells.win);
            round % 2 ? MPI_Get(back, count, MPI_LONG, peer, 0, count, MPI_LONG, cells.win)
                      : MPI_Get_accumulate(NULL, 0, MPI_LONG, back, count, MPI_LONG, peer, 0, count,
                                           MPI_LONG, MPI_NO_OP, cells.win);
            MPI_Win_flush(peer, cells.win);
            EQ(memcmp(out, back, count * sizeof(long)), 0);
        }
    }
    MPI_Win_unlock_all(cells.win);
    close_cells(&cells);
}

static const struct {
    const char* name;
    void (*check)(void);
} properties[] = {
    {"lazy", pages_come_when_touched},           {"pairs", pairs_cost_no_memory},
    {"fork", a_childs_stores_stay_its_own},      {"attached", attached_memory_needs_no_target},
    {"threads", threads_on_other_windows_go_on}, {"ways", every_way_moves_the_same_data}};

int main(int count, char** arguments) {
    start(ANY_RANKS, MPI_THREAD_MULTIPLE);
    int checked = 0;
    for (int given = 1; given < count; given++) {
        for (size_t which = 0; which < sizeof properties / sizeof *properties; which++) {
            if (strcmp(arguments[given], properties[which].name) != 0) continue;
            properties[which].check();
            checked++;
        }
    }
    EQ(checked, count - 1);
    return finish();
}
