// As in Open MPI 5 and MPICH, MPI_Win_start returns after the post, and MPI_Win_complete once the
// target has the data.
// ranks: 2
#include <unistd.h>

#include "test/mpi/cells.h"

int main(void) {
    start(2, MPI_THREAD_SINGLE);
    const int peer = 1 - rank;
    MPI_Group world, other;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &peer, &other);
    for (flavor = 0; flavor < ALL_FLAVORS; flavor++) {
        Cells data = open_cells(1);
        Cells posts = open_cells(1);
        MPI_Win_lock_all(0, posts.win);
        for (long round = 1; round <= 50; round++) {
            if (rank == 0) {
                MPI_Win_start(other, 0, data.win);
                EQ(read_cell(&posts, 1, 0), round);
                MPI_Put(&round, 1, MPI_LONG, 1, cell_at(&data, 1, 0), 1, MPI_LONG, data.win);
                MPI_Win_complete(data.win);
                MPI_Send(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
            } else {
                if (round == 1) usleep(20000);
                fetch_cell(&posts, 1, 0, MPI_SUM, 1);
                MPI_Win_post(other, 0, data.win);
                MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
                EQ(peek_cell(&data, 0), round);
                MPI_Win_wait(data.win);
            }
        }
        MPI_Win_unlock_all(posts.win);
        close_cells(&posts);
        close_cells(&data);
    }
    MPI_Group_free(&other);
    MPI_Group_free(&world);
    return finish();
}
