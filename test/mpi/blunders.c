// blunders NAME [heap]
// Wrong and slow programs, for explanations.sh, which finds their lines by the marks at their ends.
// Those that hang are released after two seconds if they can be, and so show that the job goes on.

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { CELLS = 16, A_WHILE = 2200000 };
static int rank, ranks, next, value, other;
static MPI_Win win;

static void meet(void) {
    MPI_Barrier(MPI_COMM_WORLD);  // @meet
}

static MPI_Group group_of(int member) {
    MPI_Group world;
    MPI_Group group;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &member, &group);
    return group;
}

static void ring_of_locks(void) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, win);  // @own_lock
    meet();
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, win);
    MPI_Get(&value, 1, MPI_INT, next, 0, 1, MPI_INT, win);
    MPI_Win_unlock(next, win);
}

static void readers_against_writer(void) {
    MPI_Win second;
    MPI_Win_create(&other, sizeof other, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &second);
    if (rank == 0) MPI_Win_lock_all(0, win);  // @read_all
    if (rank == 1) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, second);
    meet();
    if (rank == 0) MPI_Win_lock_all(0, second);
    if (rank == 1) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
}

static void two_windows(void) {
    MPI_Win both[2] = {win};
    MPI_Win_create(&other, sizeof other, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &both[1]);  // @second
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, both[rank]);                                // @either
    MPI_Get(&value, 1, MPI_INT, 0, 0, 1, MPI_INT, both[rank]);
    MPI_Win_flush(0, both[rank]);
    meet();
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, both[next]);
}

static void freed_too_soon(void) {
    if (rank == 0) MPI_Win_fence(0, win);
}

static void late_to_fence(void) {
    MPI_Win_fence(0, win);  // @first_fence
    if (rank == 1) usleep(A_WHILE);
    MPI_Win_fence(0, win);  // @second_fence
    meet();
}

static void slow_holder(void) {
    if (rank == 1) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);  // @slow_lock
    meet();
    if (rank == 0) {
        MPI_Request request;
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win);
        MPI_Rget(&value, 1, MPI_INT, 1, 0, 1, MPI_INT, win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);  // NOLINT(clang-analyzer-optin.mpi.MPI-Checker)
    } else {
        usleep(A_WHILE);
    }
    MPI_Win_unlock(1, win);
}

static void no_complete(void) {
    if (rank == 0) MPI_Win_post(group_of(1), 0, win);
    if (rank == 0) MPI_Win_wait(win);  // @wait
    meet();
}

static void no_post(void) {
    if (rank == 0) MPI_Win_start(group_of(1), 0, win);  // @start
    if (rank == 0) MPI_Win_complete(win);
    meet();
}

static void races(void) {
    int spread[CELLS] = {0};
    MPI_Datatype alternate;
    MPI_Type_vector(4, 1, 2, MPI_INT, &alternate);
    MPI_Type_commit(&alternate);
    MPI_Win_fence(0, win);
    if (rank == 0) MPI_Put(spread, 4, MPI_INT, 0, 0, 1, alternate, win);  // @strided_put
    if (rank == 1) MPI_Get(&value, 1, MPI_INT, 0, 4, 1, MPI_INT, win);    // @get
    MPI_Win_fence(0, win);
    if (rank == 0) MPI_Accumulate(spread, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, win);  // @sum_int
    if (rank == 1)
        MPI_Accumulate(spread, 1, MPI_FLOAT, 0, 0, 1, MPI_FLOAT, MPI_SUM, win);  // @sum_float
    MPI_Win_fence(MPI_MODE_NOPUT, win);                                          // @no_put
    if (rank == 0) MPI_Put(&value, 1, MPI_INT, 1, 2, 1, MPI_INT, win);           // @late_put
    MPI_Win_fence(rank == 0 ? MPI_MODE_NOSUCCEED : 0, win);                      // @unequal
    MPI_Type_free(&alternate);
    if (rank != 0) return;
    MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win);
    MPI_Put(&other, 1, MPI_INT, 1, 1, 1, MPI_INT, win);  // @own_put
    MPI_Get(&value, 1, MPI_INT, 1, 1, 1, MPI_INT, win);  // @own_get
    MPI_Put(&value, 1, MPI_INT, 1, 3, 1, MPI_INT, win);  // @reuse
    MPI_Put(spread, 2, MPI_INT, 1, 8, 2, MPI_INT, win);  // @spoilt
    ++*(volatile int*)&spread[1];
    MPI_Win_unlock(1, win);  // @unlock
}

static void exposure_race(void) {
    MPI_Group world;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    if (rank == 0) MPI_Win_post(world, 0, win);
    MPI_Win_start(group_of(0), 0, win);
    MPI_Put(&value, 1, MPI_INT, 0, 5, 1, MPI_INT, win);  // @exposed_put
    MPI_Win_complete(win);
    if (rank == 0) MPI_Win_wait(win);
}

/// As close to the races above as a correct program can be.
static void near_misses(void) {
    int spread[CELLS] = {0};
    MPI_Datatype alternate;
    MPI_Type_vector(4, 1, 2, MPI_INT, &alternate);
    MPI_Type_commit(&alternate);
    for (int round = 0; round < 3; round++) {
        MPI_Win_fence(0, win);
        MPI_Put(spread, 4, MPI_INT, 0, (rank + round) % 2, 1, alternate, win);
        MPI_Accumulate(spread, 1, MPI_INT, 0, 9, 1, MPI_INT, MPI_SUM, win);
        MPI_Fetch_and_op(spread, &other, MPI_INT, 0, 9, MPI_NO_OP, win);
        MPI_Get(&spread[4], 1, MPI_INT, 0, 10, 1, MPI_INT, win);
        ++*(volatile int*)&spread[5];
    }
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    MPI_Compare_and_swap(&value, &other, &other, MPI_INT, 0, 0, win);
    MPI_Win_flush_local(0, win);
    MPI_Request request;
    MPI_Rput(&other, 1, MPI_INT, 0, 1, 1, MPI_INT, win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);  // NOLINT(clang-analyzer-optin.mpi.MPI-Checker)
    ++other;
    MPI_Win_unlock(0, win);
    MPI_Type_free(&alternate);
}

static void left_open(void) {
    if (rank == 1) MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win);  // @left_open
    MPI_Finalize();
    exit(0);  // NOLINT(concurrency-mt-unsafe)
}

static void early_read(void) {
    int* result = malloc(2 * sizeof *result);
    MPI_Win_lock_all(0, win);
    MPI_Get(result, 2, MPI_INT, next, 0, 2, MPI_INT, win);
    value = *(volatile int*)result;  // @early_read
    MPI_Win_unlock_all(win);
    free(result);
}

static void slowness(void) {
    MPI_Win_set_name(win, "<b>\"x\"&\n\xff");
    if (rank == 1) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);  // @hog
    meet();
    if (rank == 1) usleep(300000);
    if (rank == 0) MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win);
    for (int round = 0; rank == 0 && round < 2000; round++) {
        MPI_Put(&value, 1, MPI_INT, 1, 0, 1, MPI_INT, win);  // @small_put
        MPI_Win_flush(1, win);                               // @flush
    }
    MPI_Win_unlock(1, win);
    meet();
    if (rank == 0) usleep(150000);
    MPI_Win_fence(0, win);  // @slow_fence
    meet();                 // or that would be a tail call, which has its caller's line
}

static void handled_errors(void) {
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, win);
    for (int round = 0; rank == 0 && round < 10; round++)
        MPI_Put(&value, 1, MPI_INT, 1, CELLS, 1, MPI_INT, win);  // @beyond
    MPI_Win_unlock_all(win);
}

int main(int argc, char** argv) {
#define CASE(name) \
    { #name, name }
    static const struct {
        const char* name;
        void (*run)(void);
    } cases[] = {CASE(ring_of_locks), CASE(readers_against_writer),
                 CASE(two_windows),   CASE(freed_too_soon),
                 CASE(late_to_fence), CASE(slow_holder),
                 CASE(no_complete),   CASE(no_post),
                 CASE(races),         CASE(exposure_race),
                 CASE(near_misses),   CASE(left_open),
                 CASE(early_read),    CASE(slowness),
                 CASE(handled_errors)};
    static int heap[CELLS];
    int* base = heap;
    int provided = 0;
    if (argc < 2) return 2;
    MPI_Init_thread(&argc, &argv,
                    strcmp(argv[1], "two_windows") == 0 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE,
                    &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    next = (rank + 1) % ranks;
    if (argc > 2) {
        MPI_Win_create(heap, sizeof heap, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    } else {
        MPI_Win_allocate(sizeof heap, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
    }
    MPI_Win_set_name(win, "grid");
    for (size_t index = 0; index < sizeof cases / sizeof cases[0]; index++) {
        if (strcmp(argv[1], cases[index].name) == 0) cases[index].run();
    }
    MPI_Win_free(&win);
    meet();
    if (rank == 0) puts("ok");
    return MPI_Finalize();
}
