#pragma once

// Where settings come from: the side of parameter.hpp that hosts and tools see.

#include "mca/parameter.hpp"
#include "mca/parameter_files.hpp"

namespace farside::mca {

/// Makes these the last source of user_setting(). A name that is there already is replaced.
/// Farside's own site file ranks below the user's files, and above Open MPI's site-wide one.
FARSIDE_API void add_file_settings(const FileSettings& files);

/// Every parameter that the environment sets, with the value that counts.
FARSIDE_API std::map<std::string, std::string> environment_settings();

/// The file from which user_setting() has `name`; empty if it comes from elsewhere.
FARSIDE_API std::string file_of_setting(std::string_view name);

/// Says `message` unless this process has said it.
FARSIDE_API void warn_once(const std::string& message);

}  // namespace farside::mca
