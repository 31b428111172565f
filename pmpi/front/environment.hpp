#pragma once

// Brings the settings of a process that is about to start its MPI into line with its host.

#include "mca/parameter_files.hpp"
#include "pmpi/installation.hpp"

namespace farside::pmpi {

/// Hands any Open MPI the settings that it wouldn't read by itself, or not as they were meant.
void pass_settings_to_open_mpi(bool carries_our_btls);

/// Has Open MPI 4.1 load the components.
void admit_components(const Installation& installation, const mca::FileSettings& files);

/// Keeps them from an Open MPI that they weren't built for, or that isn't to use them.
void bar_components(const Installation& installation);

}  // namespace farside::pmpi
