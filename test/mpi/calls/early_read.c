// Reads the result of a get before the unlock, as OpenCoarrays does, and says what it found.

#include <mpi.h>
#include <stdio.h>

#ifdef AS_OPENCOARRAYS
__attribute__((used)) static const char its_message[] = "libcaf_mpi RUNTIME ERROR: Cannot convert";
#endif

int main(int argc, char** argv) {
    int rank = 0;
    int cell = 42;
    int early = 0;
    int fetched = 0;
    MPI_Win win;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Win_create(&cell, sizeof cell, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    if (rank == 0) {
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win);
        MPI_Get(&fetched, sizeof cell, MPI_BYTE, 1, 0, sizeof cell, MPI_BYTE, win);
        early = fetched;
        MPI_Win_unlock(1, win);
        printf("%d then %d\n", early, fetched);
    }
    MPI_Win_free(&win);
    MPI_Finalize();
    return 0;
}
