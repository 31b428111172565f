#pragma once

// A shadow is an empty window of the MPI's own, on this rank alone. It gives one of ours a handle,
// with which attributes, names, error handlers and conversion to Fortran work unaided.

#include <mpi.h>

namespace farside::pmpi {

/// Throws if the MPI can't make another.
MPI_Win make_shadow();
/// Runs the program's callbacks for its attributes, and fails if one does.
int free_shadow(MPI_Win shadow);
/// Has only this rank, and returns its errors. Exists once a shadow has.
MPI_Comm quiet_communicator() noexcept;
/// Within MPI_Finalize.
void stop_shadows() noexcept;

}  // namespace farside::pmpi
