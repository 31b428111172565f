#pragma once

// Requests are the MPI's generalized ones, so that they mix with its own in any wait or test.

#include <mpi.h>

namespace farside::pmpi {

/// Before the first request.
void start_requests();

/// One that only MPI_Grequest_complete ends.
MPI_Request start_endless_request();

}  // namespace farside::pmpi
