#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "opal/api.hpp"

namespace farside::mca {

/// A value from a parameter file.
struct FileSetting {
    std::string value;
    std::string file;
    bool site_wide = false;  ///< from an installation's file rather than one of the user's
};

using FileSettings = std::map<std::string, FileSetting, std::less<>>;

/// What Open MPI will find in the files that `mca_base_param_files` names: by default the user's,
/// then the installation's. An earlier file wins, and within a file the last line.
/// Names are in lower case. The installation's is in `site_folder`, unless that is empty.
FARSIDE_API FileSettings read_parameter_files(std::string_view site_folder);

/// Farside's own site file, which need not exist. No other program reads it, so whatever is wrong
/// with it is added to `complaints`, as sentences for the user.
FARSIDE_API FileSettings read_site_file(const std::string& path,
                                        std::vector<std::string>& complaints);

/// `value` without what people write around one: spaces, quotes and a comment.
FARSIDE_API std::string_view bare_value(std::string_view value);

}  // namespace farside::mca
