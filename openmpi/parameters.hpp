#pragma once

// Joins Farside's parameters to Open MPI's. Each of Farside's Open MPI components links its own
// copy of this; what it learns goes to libfarside, of which a process has one.

#include <string>
#include <string_view>

#include "mca/parameter.hpp"

namespace farside::openmpi {

/// For a component's register hook. Declares each parameter as a string variable of the component
/// that its name gives ("btl_ofi_..."), so that parameter files set it and `ompi_info` lists it,
/// and hands what the user set to mca::set_parameter(). Several components may declare the same.
void register_parameters(mca::Parameters parameters) noexcept;

// The rest is for a component's init hook or later: it needs the rank, and Open MPI's own
// components must have had their turn to register.

/// Warns of each name in the environment or a parameter file that starts with `prefix` and is not
/// in `known`: once per job, however many ranks and components ask.
void warn_of_unknown_parameters(std::string_view prefix, mca::Parameters known) noexcept;

/// Hands libfarside the settings of Open MPI's that it follows: `osc_base_verbose` and
/// `btl_base_verbose`, this rank's name for messages, and `btl_tcp_if_include` and `_exclude`,
/// which mca::user_setting() then gives even when Open MPI's `tcp` is left out.
void adopt_openmpi_settings();

/// The `btl` variable as the user or the site wrote it, even under a PML that opens no BTL.
std::string btl_list();

}  // namespace farside::openmpi
