// Accumulate takes every predefined reduction, so MINLOC and MAXLOC work on all six C pair
// types, padded ones included; on equal values the lower index wins.
// ranks: 3
#include "test/mpi/check.h"

// Element k of rank r holds (r + k) % 3, except element 3, which is a tie between all ranks.
#define TRY_PAIR(value_type, mpi_type)                                              \
    do {                                                                            \
        struct {                                                                    \
            value_type value;                                                       \
            int index;                                                              \
        } mine[4], seen[8];                                                         \
        MPI_Win win;                                                                \
        void* mem = make_window(sizeof seen, sizeof seen[0], MPI_COMM_WORLD, &win); \
        memset(mine, 0, sizeof mine);                                               \
        memset(seen, 0, sizeof seen);                                               \
        for (int k = 0; k < 4; k++) {                                               \
            mine[k].value = k == 3 ? 1 : (rank + k) % 3;                            \
            mine[k].index = 70000 + rank;                                           \
            seen[k].value = 50;                                                     \
            seen[4 + k].value = -50;                                                \
        }                                                                           \
        memcpy(mem, seen, sizeof seen);                                             \
        MPI_Win_fence(0, win);                                                      \
        MPI_Accumulate(mine, 4, mpi_type, 0, 0, 4, mpi_type, MPI_MINLOC, win);      \
        MPI_Accumulate(mine, 4, mpi_type, 0, 4, 4, mpi_type, MPI_MAXLOC, win);      \
        MPI_Win_fence(0, win);                                                      \
        memcpy(seen, mem, sizeof seen);                                             \
        for (int k = 0; rank == 0 && k < 4; k++) {                                  \
            EQ(seen[k].value, k == 3 ? 1 : 0);                                      \
            EQ(seen[k].index, 70000 + (k == 3 ? 0 : (3 - k) % 3));                  \
            EQ(seen[4 + k].value, k == 3 ? 1 : 2);                                  \
            EQ(seen[4 + k].index, 70000 + (k == 3 ? 0 : 2 - k));                    \
        }                                                                           \
        free_window(mem, &win);                                                     \
    } while (0)

int main(void) {
    start(3, MPI_THREAD_SINGLE);
    for (flavor = 0; flavor < FLAVORS; flavor++) {
        TRY_PAIR(int, MPI_2INT);
        TRY_PAIR(float, MPI_FLOAT_INT);
        TRY_PAIR(double, MPI_DOUBLE_INT);
        TRY_PAIR(long, MPI_LONG_INT);
        TRY_PAIR(short, MPI_SHORT_INT);
        TRY_PAIR(long double, MPI_LONG_DOUBLE_INT);
    }
    return finish();
}
