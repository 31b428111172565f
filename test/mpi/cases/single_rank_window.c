// A window over one process is as valid as any other: creation succeeds, the attributes
// describe it, and put, accumulate and get on oneself work under a lock.
// ranks: 1
#include "test/mpi/check.h"

static void use(MPI_Win win, MPI_Aint where, int kind, MPI_Aint bytes) {
    int found, *flavor_attr, value = 20, result = 0;
    MPI_Aint* size_attr;
    MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, &flavor_attr, &found);
    EQ(found ? *flavor_attr : -1, kind);
    MPI_Win_get_attr(win, MPI_WIN_SIZE, &size_attr, &found);
    EQ(found ? *size_attr : -1, bytes);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, MPI_MODE_NOCHECK, win);
    MPI_Put(&value, 1, MPI_INT, 0, where, 1, MPI_INT, win);
    MPI_Win_flush(0, win);
    MPI_Accumulate(&value, 1, MPI_INT, 0, where, 1, MPI_INT, MPI_PROD, win);
    MPI_Win_flush_all(win);
    MPI_Get(&result, 1, MPI_INT, 0, where, 1, MPI_INT, win);
    MPI_Win_unlock(0, win);
    EQ(result, 400);
}

int main(void) {
    start(1, MPI_THREAD_SINGLE);
    MPI_Win win;
    for (flavor = 0; flavor < FLAVORS; flavor++) {
        int* mem = make_window(2 * sizeof(int), sizeof(int), MPI_COMM_WORLD, &win);
        use(win, 1, flavor == ALLOCATE ? MPI_WIN_FLAVOR_ALLOCATE : MPI_WIN_FLAVOR_CREATE,
            2 * sizeof(int));
        free_window(mem, &win);
    }
    static int cell;
    MPI_Aint address;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_SELF, &win);
    MPI_Win_attach(win, &cell, sizeof cell);
    MPI_Get_address(&cell, &address);
    use(win, address, MPI_WIN_FLAVOR_DYNAMIC, 0);
    MPI_Win_detach(win, &cell);
    MPI_Win_free(&win);
    return finish();
}
