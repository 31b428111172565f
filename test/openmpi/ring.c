// ring [window]
//
// Passes each rank's number to its right: by a send or, with `window`, by a put.

#include <mpi.h>
#include <stdio.h>

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    int rank = 0;
    int ranks = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    const int left = (rank + ranks - 1) % ranks;
    const int right = (rank + 1) % ranks;

    int received = -1;
    if (argc > 1) {
        MPI_Win window;
        MPI_Win_create(&received, sizeof received, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
        MPI_Win_fence(0, window);
        MPI_Put(&rank, 1, MPI_INT, right, 0, 1, MPI_INT, window);
        MPI_Win_fence(0, window);
        MPI_Win_free(&window);
    } else {
        MPI_Sendrecv(&rank, 1, MPI_INT, right, 0, &received, 1, MPI_INT, left, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
    }
    MPI_Finalize();
    if (received != left) printf("ring: rank %d received %d, not %d\n", rank, received, left);
    return received != left;
}
