// A dynamic window holds host and device regions together. When device memory is freed and its
// address comes back, as a region, a created window or a buffer, operations reach the new memory.
// ranks: 2
#include <sys/mman.h>

#include "device.h"

enum { COUNT = 1 << 19, HALF = COUNT / 2, BYTES = COUNT * sizeof(int), ROUNDS = 4 };

static MPI_Aint attach(MPI_Win win, int* region, int count) {  // returns the neighbour's address
    MPI_Aint mine, theirs;
    MPI_Win_attach(win, region, count * sizeof(int));
    MPI_Get_address(region, &mine);
    MPI_Sendrecv(&mine, 1, MPI_AINT, PREVIOUS, 0, &theirs, 1, MPI_AINT, NEXT, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    return theirs;
}
static void there_and_back(MPI_Win win, int* region, MPI_Aint at, int* buffer, int tag) {
    fill(buffer, HALF, tag + rank, 1);
    MPI_Put(buffer, HALF, MPI_INT, NEXT, at, HALF, MPI_INT, win);
    settle(win);
    HOLDS(region, HALF, tag + PREVIOUS, 1);
    fill(region, HALF, tag + rank, 2);
    settle(win);
    MPI_Get(buffer, HALF, MPI_INT, NEXT, at, HALF, MPI_INT, win);
    settle(win);
    HOLDS(buffer, HALF, tag + NEXT, 2);
}

int main(void) {
    start(2, MPI_THREAD_SINGLE);
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    int *host = filled(HOST, HALF, -1, 0), *kept = allocate(DEVICE, BYTES);
    const MPI_Aint host_at = attach(win, host, HALF);
    MPI_Win_lock_all(0, win);
    for (int round = 0; round < ROUNDS; round++) {
        DOING("two regions of one allocation, round %d", round);
        int* block = filled(DEVICE, COUNT, -1, 0);
        const MPI_Aint low = attach(win, block, HALF), high = attach(win, block + HALF, HALF);
        there_and_back(win, block, low, kept, 100 * round);
        there_and_back(win, host, host_at, kept, 100 * round + 10);
        MPI_Win_detach(win, block);  // which must leave the other half usable
        there_and_back(win, block + HALF, high, kept, 100 * round + 20);
        MPI_Win_detach(win, block + HALF);
        release(DEVICE, block);
    }
    for (int round = 0; round < ROUNDS; round++) {
        DOING("a new created window, round %d", round);
        int* block = filled(DEVICE, COUNT, -1, 0);
        MPI_Win created = window_on(block, COUNT);
        MPI_Win_lock_all(0, created);
        there_and_back(created, block, 0, kept, 100 * round + 30);
        MPI_Win_unlock_all(created);
        MPI_Win_free(&created);
        release(DEVICE, block);
    }
    for (int round = 0; round < ROUNDS; round++) {
        DOING("a buffer that changes kind, round %d", round);
        int* buffer = allocate(DEVICE, BYTES);
        there_and_back(win, host, host_at, buffer, 100 * round + 40);
        release(DEVICE, buffer);
        // Host memory at the same address, if the driver has given that up.
        buffer = mmap(buffer, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        there_and_back(win, host, host_at, buffer, 100 * round + 50);
        munmap(buffer, BYTES);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_detach(win, host);
    MPI_Win_free(&win);
    DOING("freed before a neighbour had closed its IPC handle");
    if (driver.count) EQ(driver.count("freed_while_imported"), 0);
    release(HOST, host), release(DEVICE, kept);
    return finish();
}
