// When a request completes, by a wait or by a test, its device result holds the data and its device
// origin may be overwritten, with no flush.
// ranks: 2
#include "device.h"

enum { MANY = 48, MOST = 600001 };  // the largest is over 1 MiB

static void complete(MPI_Request* request, int by_testing) {
    for (int done = 0; by_testing && !done;) MPI_Test(request, &done, MPI_STATUS_IGNORE);
    MPI_Wait(request, MPI_STATUS_IGNORE);
}

int main(void) {
    start(2, MPI_THREAD_SINGLE);
    int *mem = filled(DEVICE, MOST, 0, 0), *out = filled(DEVICE, MOST, 0, 0);
    int* in = filled(DEVICE, MOST, 0, 0);
    const int counts[] = {1, 3000, MOST};
    MPI_Request request, many[MANY];
    MPI_Win win = window_on(mem, MOST);
    MPI_Win_lock_all(0, win);
    for (int turn = 0; turn < 6; turn++) {
        const int n = counts[turn / 2], testing = turn % 2, tag = 10 * turn;
        DOING("put and get, %d ints, by %s", n, testing ? "test" : "wait");
        fill(out, n, tag + rank, 1), fill(in, n, -2, 0);
        MPI_Rput(out, n, MPI_INT, NEXT, 0, n, MPI_INT, win, &request);
        complete(&request, testing);
        fill(out, n, -3, 0);
        settle(win);
        HOLDS(mem, n, tag + PREVIOUS, 1);
        MPI_Rget(in, n, MPI_INT, NEXT, 0, n, MPI_INT, win, &request);
        complete(&request, testing);
        HOLDS(in, n, tag + rank, 1);
        settle(win);
    }

    DOING("many at once");
    fill(in, MANY * 1000, -2, 0);
    for (int i = 0; i < MANY; i++)
        MPI_Rget(in + 1000 * i, 1000, MPI_INT, NEXT, 1000 * i, 1000, MPI_INT, win, &many[i]);
    for (int left = MANY, i; left > 0; left--) {
        MPI_Waitany(MANY, many, &i, MPI_STATUS_IGNORE);
        HOLDS(in + 1000 * i, 1000, 50 + rank + 1000 * i, 1);
    }
    settle(win);

    for (int turn = 0; turn < 6; turn++) {
        const int n = counts[turn / 2], testing = turn % 2;
        DOING("accumulates, %d ints, by %s", n, testing ? "test" : "wait");
        fill(mem, n, rank, 1), fill(out, n, 7, 1), fill(in, n, -2, 0);
        settle(win);
        MPI_Raccumulate(out, n, MPI_INT, NEXT, 0, n, MPI_INT, MPI_SUM, win, &request);
        complete(&request, testing);
        fill(out, n, 100, 0);
        MPI_Rget_accumulate(out, n, MPI_INT, in, n, MPI_INT, NEXT, 0, n, MPI_INT, MPI_SUM, win,
                            &request);
        complete(&request, testing);
        HOLDS(in, n, NEXT + 7, 2);
        fill(out, n, -3, 0);
        settle(win);
        HOLDS(mem, n, rank + 107, 2);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    release(DEVICE, mem), release(DEVICE, out), release(DEVICE, in);
    return finish();
}
