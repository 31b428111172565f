#pragma once

#include <mpi.h>

namespace farside::mpi {

/// Has MPI_Finalize make the call, after any that is arranged later, while the MPI still works.
void call_at_finalize(MPI_Comm_delete_attr_function* call);

/// For the end of MPI_Init. Arranges what the parameters for reports, traces and checks ask for.
void schedule_reports();

}  // namespace farside::mpi
