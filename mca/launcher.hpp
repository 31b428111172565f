#pragma once

// What the launcher's environment tells of the job, before and beside MPI.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "opal/api.hpp"

namespace farside::mca {

/// Says `message` once for the job. MPI need not be running.
FARSIDE_API void tell_user(const std::string& message);

/// The ranks that this process's launcher has started on this node, and that have loaded the MPI
/// library at `mpi_library` but no host of Farside's. Slow.
FARSIDE_API std::vector<int> neighbours_without_farside(const std::string& mpi_library);

}  // namespace farside::mca
