// An epoch on device memory finishes while its target makes no MPI call, and while the default
// streams of both ranks are busy, as under a long kernel. The target watches for the last put.
// ranks: 2
#include <time.h>
#include <unistd.h>

#include "device.h"

enum { COUNT = 100000, SUM = COUNT, FLAG, SIZE, PATIENCE = 16 };  // seconds
static _Atomic int over, gave_up;

static void occupy_stream(void* unused) {
    for (const time_t end = time(NULL) + PATIENCE; !over && !gave_up; usleep(1000))
        gave_up = time(NULL) > end;
    (void)unused;
}
static void work_on(MPI_Win win, int* out, int* in, int round) {
    fill(out, COUNT, round, 1);
    MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win);
    MPI_Put(out, COUNT, MPI_INT, 1, 0, COUNT, MPI_INT, win);
    MPI_Accumulate(out, 1, MPI_INT, 1, SUM, 1, MPI_INT, MPI_SUM, win);
    MPI_Win_flush(1, win);
    MPI_Get(in, COUNT, MPI_INT, 1, 0, COUNT, MPI_INT, win);
    MPI_Win_flush(1, win);
    HOLDS(in, COUNT, round, 1);
    MPI_Put(out, 1, MPI_INT, 1, FLAG, 1, MPI_INT, win);
    MPI_Win_unlock(1, win);
}

int main(void) {
    start(2, MPI_THREAD_SINGLE);
    int *mem = filled(DEVICE, SIZE, 0, 0), *out = filled(DEVICE, COUNT, 0, 0);
    int *in = filled(DEVICE, COUNT, 0, 0), *flag = filled(PINNED, 1, 0, 0);
    MPI_Win win = window_on(mem, SIZE);
    // First use may allocate, and the driver may then wait for the whole device.
    if (rank == 0) work_on(win, out, in, 1);
    MPI_Barrier(MPI_COMM_WORLD);

    if (stream) CU(cuLaunchHostFunc(NULL, occupy_stream, NULL));
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) usleep(200000), work_on(win, out, in, 2);
    if (rank == 1) {
        DOING("the target computes");
        const time_t end = time(NULL) + PATIENCE / 2;
        while (*flag != 2 && time(NULL) <= end) usleep(1000), copy(flag, mem + FLAG, sizeof(int));
        EQ(*flag, 2);
        HOLDS(mem, COUNT, 2, 1);
        HOLDS(mem + SUM, 1, 3, 0);
    }
    DOING("the default stream is busy");
    EQ(gave_up, 0);
    over = 1;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_free(&win);
    release(DEVICE, mem), release(DEVICE, out), release(DEVICE, in), release(PINNED, flag);
    return finish();
}
