// program NAME
// Programs of two ranks that use a library, poll, or never finish, for real-programs.sh, which
// finds their lines by the marks at their ends. Each rank prints its process once it is in
// position.

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "test/mpi/layered/library.h"

enum { CELLS = 64, PUTS = 100, NAP = 1000 };
/// Twice what it takes to be called a hang.
static const double seconds_of_work = 3.2;
static int rank;
static volatile int* cells;
static MPI_Win win;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void say_ready(void) {
    printf("ready %d %d\n", rank, (int)getpid());
    (void)fflush(stdout);
}

static void some_puts(void) {
    for (int round = 0; round < PUTS; round++) {
        shmem_int_p(win, round, 1 - rank);                      // @first_put
        if (round % 2 == 0) shmem_int_p(win, round, 1 - rank);  // @second_put
    }
    put_int(win, 0, 1 - rank);  // @own_inline_put
}

static void late_to_free(void) {
    some_puts();
    if (rank == 1) usleep(300000);
}

static void never_satisfied(void) {
    shmem_wait_until(win, rank);  // @wait_until
}

static void spinning_get(void) {
    for (int flag = 0; rank == 0 && flag == 0;) {
        MPI_Get(&flag, 1, MPI_INT, 1, 0, 1, MPI_INT, win);
        MPI_Win_flush(1, win);  // @get_poll
    }
    MPI_Barrier(MPI_COMM_WORLD);  // @after_poll
}

// The next five are no hangs.

static void idle_worker(void) {
    const int one = 1;
    if (rank == 0) {
        shmem_wait_until(win, 0);
    } else {
        usleep((useconds_t)(seconds_of_work * 1e6));
        MPI_Accumulate(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_REPLACE, win);
    }
}

static void solver(void) {
    for (const double end = now() + seconds_of_work; now() < end; usleep(NAP)) {
        if (rank == 1) cells[CELLS - 1]++;
        MPI_Win_sync(win);
    }
}

static void shared_counter(void) {
    const int one = 1;
    int ticket = 0;
    for (const double end = now() + seconds_of_work; now() < end; usleep(NAP)) {
        MPI_Fetch_and_op(&one, &ticket, MPI_INT, 0, 0, MPI_SUM, win);
        MPI_Win_flush(0, win);
    }
}

static void look_ups(void) {
    int value = 0;
    const double end = now() + seconds_of_work;
    for (unsigned key = 1; now() < end; key = key * 69069 + 1, usleep(NAP)) {
        MPI_Get(&value, 1, MPI_INT, 1 - rank, (key >> 16U) % CELLS, 1, MPI_INT, win);
        MPI_Win_flush(1 - rank, win);
    }
}

static void private_work(void) {
    for (const double end = now() + seconds_of_work; now() < end;) {
        if (rank == 0) usleep(NAP);
        for (const double next = now() + 0.002; rank == 1 && now() < next;) continue;
        MPI_Win_sync(win);
    }
}

// The rest never finish.

static void held_lock(void) {
    some_puts();
    MPI_Win_unlock_all(win);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);  // @holder
    MPI_Barrier(MPI_COMM_WORLD);
    say_ready();
    if (rank == 0) MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win);  // @waiter
    pause();
    puts("woken");
}

static void on_sigterm(int number) {
    static const char text[] = "own handler\n";
    if (number == SIGTERM && write(STDOUT_FILENO, text, sizeof text - 1) > 0) _exit(7);
}

static void busy(void) {
    some_puts();
    say_ready();
    for (;;) some_puts();
}

static void aborting(void) {
    some_puts();
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1) MPI_Abort(MPI_COMM_WORLD, 3);
    pause();
}

int main(int argc, char** argv) {
#define CASE(name) \
    { #name, name }
    static const struct {
        const char* name;
        void (*run)(void);
    } cases[] = {CASE(late_to_free), CASE(never_satisfied), CASE(spinning_get),
                 CASE(idle_worker),  CASE(solver),          CASE(shared_counter),
                 CASE(look_ups),     CASE(private_work),    CASE(held_lock),
                 CASE(busy),         CASE(aborting)};
    size_t index = 0;
    while (argc > 1 && strcmp(argv[1], cases[index].name) != 0) {
        if (++index == sizeof cases / sizeof cases[0]) return 2;
    }
    MPI_Init(&argc, &argv);
    if (argc > 2) (void)signal(SIGTERM, on_sigterm);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Win_allocate(CELLS * sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &cells, &win);
    MPI_Win_set_name(win, "heap");
    MPI_Win_lock_all(0, win);
    cases[index].run();
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    if (rank == 0) puts("ok");
    return MPI_Finalize();
}
