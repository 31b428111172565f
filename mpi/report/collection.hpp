#pragma once

#include <mpi.h>

#include <functional>
#include <string>

namespace farside::mpi {

/// Collective over MPI_COMM_WORLD. Each rank calls `produce()` until that is empty, and rank 0 gets
/// the pieces one at a time and in rank order, so that its memory doesn't grow with the job.
/// What either throws is told to the user, and holds up no other rank.
void collect(MPI_Comm world, const std::function<std::string()>& produce,
             const std::function<void(int rank, std::string_view piece)>& consume);

}  // namespace farside::mpi
