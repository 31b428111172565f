#pragma once

// What Open MPI is told in its environment.

#include <optional>
#include <string>

#include "mca/parameter_files.hpp"

namespace farside::pmpi::open_mpi {

/// The folders to search for components: `ours`, and then those that it would have searched.
std::string component_path(const std::string& ours, const mca::FileSettings& files);

/// The user's choice of `osc` components, if any. The site's file makes none: distributions set
/// `osc` there for everyone.
std::optional<std::string> osc_choice(const mca::FileSettings& files);

/// What to set `osc` to, if the site's list leaves Farside out and the user has made no choice. The
/// site's own components stay, for the windows that Farside can't serve.
std::optional<std::string> osc_with_farside(const mca::FileSettings& files);

}  // namespace farside::pmpi::open_mpi
