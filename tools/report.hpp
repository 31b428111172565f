#pragma once

// The parts of farside-info's output.

#include <string>

#include "mca/btl.hpp"
#include "tools/parameter_files.hpp"

namespace farside::tools {

/// The engine and each transport: its devices and what they can do, or why it is unavailable.
/// Opens no context, so nothing is sent.
std::string component_report(const btl::Query& query);

/// Each parameter with its value, and where that comes from. `files` holds the values in force.
std::string parameter_report(const FileSettings& files);

/// A line for each parameter: its name, value, default and help, with tabs between.
std::string parsable_parameter_report();

}  // namespace farside::tools
