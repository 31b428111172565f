// With the progress thread off, any MPI call that waits or polls lets a peer's operations through.
// The target makes one kind of call, and nothing else, until the origin has finished.
// ranks: 2
#include "test/mpi/cells.h"

enum { DATA, DONE, SPARE, CELLS, TARGET = 0, ORIGIN = 1 };

// From WIN_SYNC on, the calls need a passive epoch.
enum {
    RECV,
    IPROBE,
    TEST,
    WIN_TEST,
    LOCK_UNLOCK,
    LOCK_ALL_UNLOCK_ALL,
    WIN_SYNC,
    FLUSH,
    FLUSH_ALL,
    FLUSH_LOCAL,
    FLUSH_LOCAL_ALL,
    FETCH_AND_FLUSH,
    RGET_AND_WAIT,
    CALLS
};

static MPI_Win other;  // for the target's own epochs
static MPI_Group peer_group;

static void poll_once(const Cells* cells, int call, MPI_Request* farewell, int* exposure_ended) {
    int flag = 0;
    long value = 0;
    MPI_Request request;
    switch (call) {
        case RECV: MPI_Wait(farewell, MPI_STATUS_IGNORE); break;
        case IPROBE: MPI_Iprobe(ORIGIN, 1, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE); break;
        case TEST: MPI_Test(farewell, &flag, MPI_STATUS_IGNORE); break;
        case WIN_TEST: MPI_Win_test(other, exposure_ended); break;
        case LOCK_UNLOCK:
            MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, cells->win);
            MPI_Win_unlock(TARGET, cells->win);
            break;
        case LOCK_ALL_UNLOCK_ALL:
            MPI_Win_lock_all(0, cells->win);
            MPI_Win_unlock_all(cells->win);
            break;
        case WIN_SYNC: MPI_Win_sync(cells->win); break;
        case FLUSH: MPI_Win_flush(TARGET, cells->win); break;
        case FLUSH_ALL: MPI_Win_flush_all(cells->win); break;
        case FLUSH_LOCAL: MPI_Win_flush_local(TARGET, cells->win); break;
        case FLUSH_LOCAL_ALL: MPI_Win_flush_local_all(cells->win); break;
        case FETCH_AND_FLUSH: read_cell(cells, TARGET, SPARE); break;
        default:
            MPI_Rget(&value, 1, MPI_LONG, TARGET, cell_at(cells, TARGET, SPARE), 1, MPI_LONG,
                     cells->win, &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

static void be_target(const Cells* cells, int call) {
    MPI_Request farewell;
    int exposure_ended = 0;
    MPI_Irecv(NULL, 0, MPI_BYTE, ORIGIN, 0, MPI_COMM_WORLD, &farewell);
    if (call == WIN_TEST) MPI_Win_post(peer_group, 0, other);
    if (call >= WIN_SYNC) MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, cells->win);
    MPI_Send(NULL, 0, MPI_BYTE, ORIGIN, 0, MPI_COMM_WORLD);

    while (peek_cell(cells, DONE) != call + 1) poll_once(cells, call, &farewell, &exposure_ended);
    EQ(peek_cell(cells, DATA), call + 1);

    if (call >= WIN_SYNC) MPI_Win_unlock(TARGET, cells->win);
    if (call == WIN_TEST && !exposure_ended) MPI_Win_wait(other);
    MPI_Wait(&farewell, MPI_STATUS_IGNORE);
}

static void be_origin(const Cells* cells, int call) {
    MPI_Recv(NULL, 0, MPI_BYTE, TARGET, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, cells->win);
    EQ(fetch_cell(cells, TARGET, DATA, MPI_SUM, 1), call);
    fetch_cell(cells, TARGET, DONE, MPI_SUM, 1);
    MPI_Win_unlock(TARGET, cells->win);
    if (call == WIN_TEST) {
        MPI_Win_start(peer_group, 0, other);
        MPI_Win_complete(other);
    }
    MPI_Send(NULL, 0, MPI_BYTE, TARGET, 0, MPI_COMM_WORLD);
}

int main(void) {
    setenv("OMPI_MCA_osc_farside_progress_thread", "false", 1);
    start(2, MPI_THREAD_SINGLE);
    const int peer = 1 - rank;
    MPI_Group world;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &peer, &peer_group);
    MPI_Win_create(NULL, 0, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &other);

    for (flavor = 0; flavor < ALL_FLAVORS; flavor++) {
        Cells cells = open_cells(CELLS);
        for (int call = 0; call < CALLS; call++)
            (rank == TARGET ? be_target : be_origin)(&cells, call);
        close_cells(&cells);
    }
    MPI_Win_free(&other);
    MPI_Group_free(&peer_group);
    MPI_Group_free(&world);
    return finish();
}
