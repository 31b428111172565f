#pragma once

#include <mpi.h>

namespace farside::mpi {

/// Before a communicator's first window, waits for all its ranks. One that runs without Farside
/// never comes, so a long wait names those that are missing, and ends the job if that is certainly
/// why.
void await_all_ranks(MPI_Comm comm);
/// The MPI has ended.
void forget_communicators() noexcept;

}  // namespace farside::mpi
