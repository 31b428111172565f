#pragma once

// The back end's life: from the start of the program's first model, the World or a Session, to the
// end of its last.

#include <mpi.h>

namespace farside::pmpi {

/// Older headers don't declare it. Within an ABI all handles are alike.
using Session = MPI_Comm;

int init(int* count, char*** arguments);
int init_thread(int* count, char*** arguments, int required, int* provided);
int finalize();
int session_init(MPI_Info info, MPI_Errhandler handler, Session* session);
int session_finalize(Session* session);

}  // namespace farside::pmpi
