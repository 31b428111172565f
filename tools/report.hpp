#pragma once

// The parts of farside-info's output.

#include <string>

#include "mca/btl.hpp"

namespace farside::tools {

/// The MPIs that the installation serves, and by which host.
std::string host_report();

/// The engine and each transport: its devices and what they can do, or why it is unavailable.
/// Opens no context, so nothing is sent.
std::string component_report(const btl::Query& query);

/// Each parameter with its value, and where that comes from.
std::string parameter_report();

/// A line for each parameter: its name, value, default and help, with tabs between.
std::string parsable_parameter_report();

}  // namespace farside::tools
