// Memory from MPI_Win_allocate must be aligned for every predefined type, long double included,
// whatever sizes other ranks ask for. MPI-4.0 says so; MPI-3.1 leaves alignment unstated.
// ranks: 3
#include "test/mpi/check.h"

int main(void) {
    start(3, MPI_THREAD_SINGLE);
    const int extra[] = {0, 1, 8, 4099};
    for (int k = 0; k < 4; k++) {
        MPI_Win win;
        long double value = 1.5L, step = 0.25L * (rank + 1);
        void* mem = make_window(sizeof value + extra[k], 1, MPI_COMM_WORLD, &win);
        int misaligned = (uintptr_t)mem % _Alignof(long double);
        EQ(misaligned, 0);
        MPI_Allreduce(MPI_IN_PLACE, &misaligned, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
        if (!misaligned) {
            *(long double*)mem = value;
            MPI_Win_fence(0, win);
            MPI_Accumulate(&step, 1, MPI_LONG_DOUBLE, (rank + 1) % 3, 0, 1, MPI_LONG_DOUBLE,
                           MPI_SUM, win);
            MPI_Win_fence(0, win);
            EQ(*(long double*)mem, value + 0.25L * ((rank + 2) % 3 + 1));
        }
        free_window(mem, &win);
    }
    return finish();
}
