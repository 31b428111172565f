#pragma once

#include <functional>
#include <map>
#include <string>

namespace farside::tools {

/// A value from one of Open MPI's parameter files.
struct FileSetting {
    std::string value;
    std::string file;
    bool site_wide = false;  ///< from the installation's file rather than one of the user's
};

using FileSettings = std::map<std::string, FileSetting, std::less<>>;

/// What Open MPI will find in the files that `mca_base_param_files` names: by default the user's,
/// then the installation's. An earlier file wins, and within a file the last line.
FileSettings read_parameter_files();

}  // namespace farside::tools
