#pragma once

// The names of the files that a report and a trace go to.

#include <string>

namespace farside::mpi {

/// Whether MPI_Comm_spawn started this process's MPI_COMM_WORLD.
bool is_spawned();

/// Puts the job for %j, the host for %h, the process for %p, and % for %%.
std::string expand_name(std::string_view pattern);

/// The same, but spawned workers get a name of their own, since they inherit their parent's
/// setting.
std::string file_for(std::string_view pattern);

/// Where the ranks of a job that doesn't finish leave their parts of that file. With no pattern it
/// is on this node.
std::string parts_folder_for(std::string_view pattern);

}  // namespace farside::mpi
