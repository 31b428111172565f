// A new window starts with MPI_ERRORS_ARE_FATAL whatever its communicator has. A shared query on
// a dynamic window is specified to raise MPI_ERR_RMA_FLAVOR through the window's own handler.
// ranks: 2
#include "test/mpi/check.h"

static int calls, last_class;
static MPI_Win last_win;

static void note_error(MPI_Win* win, int* code, ...) {
    calls++;
    last_win = *win;
    MPI_Error_class(*code, &last_class);
}

int main(void) {
    start(2, MPI_THREAD_SINGLE);
    MPI_Comm comm;
    MPI_Win win;
    MPI_Errhandler initial, handler;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    EQ(MPI_Win_create_dynamic(MPI_INFO_NULL, comm, &win), MPI_SUCCESS);
    if (failures) MPI_Abort(MPI_COMM_WORLD, 1);
    MPI_Win_get_errhandler(win, &initial);
    EQ(initial == MPI_ERRORS_ARE_FATAL, 1);
    MPI_Errhandler_free(&initial);

    MPI_Win_create_errhandler(note_error, &handler);
    MPI_Win_set_errhandler(win, handler);
    MPI_Errhandler_free(&handler);
    EQ(MPI_Win_call_errhandler(win, MPI_ERR_RMA_RANGE), MPI_SUCCESS);
    EQ(calls, 1);
    EQ(last_class, MPI_ERR_RMA_RANGE);
    EQ(last_win == win, 1);

    MPI_Aint bytes;
    void* base;
    int unit, returned_class;
    MPI_Error_class(MPI_Win_shared_query(win, 0, &bytes, &unit, &base), &returned_class);
    EQ(returned_class, MPI_ERR_RMA_FLAVOR);
    EQ(calls, 2);
    EQ(last_class, MPI_ERR_RMA_FLAVOR);
    MPI_Win_free(&win);
    MPI_Comm_free(&comm);
    return finish();
}
