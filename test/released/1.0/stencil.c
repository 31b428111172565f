// A pipelined stencil with notified access. Each point needs its neighbours above and to the left,
// so a rank can start a row as soon as its left neighbour has put that row's last point. The put
// itself tells it so: there is no flush and no second message.
//
//     mpicc stencil.c $(pkg-config --cflags --libs farside) -o stencil
//     farside mpirun -np 4 ./stencil

#include <farside/notify.h>
#include <mpi.h>
#include <stdio.h>

enum { ROWS = 500, COLUMNS = 100, SWEEPS = 10 };

// Row 0 is the boundary. The window holds the column to the left of this rank's.
static double grid[ROWS + 1][COLUMNS];

static void compute_row(int row, const double* left) {
    grid[row][0] = grid[row - 1][0] + left[row] - left[row - 1];
    for (int column = 1; column < COLUMNS; column++) {
        grid[row][column] =
            grid[row - 1][column] + grid[row][column - 1] - grid[row - 1][column - 1];
    }
}

int main(int argc, char** argv) {
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);

    MPI_Win win;
    double* left;
    MPI_Win_allocate((ROWS + 1) * sizeof *left, sizeof *left, MPI_INFO_NULL, MPI_COMM_WORLD, &left,
                     &win);
    // Puts may overtake each other, so each row has a counter of its own.
    MPIX_Win_set_num_notify(win, MPI_INFO_NULL, ROWS + 1);
    MPI_Win_lock_all(0, win);

    // With these boundaries, the point in column x and row y comes to x + y * sweep.
    left[0] = rank * COLUMNS;
    for (int column = 0; column < COLUMNS; column++) grid[0][column] = left[0] + column + 1;

    int wrong = 0;
    for (int sweep = 1; sweep <= SWEEPS; sweep++) {
        for (int row = 1; row <= ROWS; row++) {
            if (rank == 0) {
                left[row] = row * sweep;
            } else {
                MPIX_Win_wait_notify(win, row, sweep);
            }
            compute_row(row, left);
            if (rank + 1 < ranks) {
                MPIX_Put_notify(&grid[row][COLUMNS - 1], 1, MPI_DOUBLE, rank + 1, row, 1,
                                MPI_DOUBLE, row, win);
            }
        }
        for (int row = 1; row <= ROWS; row++) {
            wrong += grid[row][COLUMNS - 1] != (rank + 1) * COLUMNS + row * sweep;
        }
        // The next sweep overwrites both ends of those transfers.
        MPI_Win_flush_local_all(win);
        MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    }

    if (rank == 0) {
        printf("%d sweeps of %d x %d points on %d ranks: %s\n", SWEEPS, ROWS, ranks * COLUMNS,
               ranks, wrong ? "WRONG" : "correct");
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    MPI_Finalize();
    return wrong != 0;
}
