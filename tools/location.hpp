#pragma once

// The tools find the rest from their own place, so that an installation may be moved.

#include <stdexcept>

#include "pmpi/installation.hpp"

namespace farside::tools {

inline std::filesystem::path own_program() { return std::filesystem::canonical("/proc/self/exe"); }

inline pmpi::Installation find_installation() {
    const std::filesystem::path here = own_program().parent_path();
    // In a build, libtool keeps a program that has a wrapper in .libs.
    const std::filesystem::path built = here.filename() == ".libs" ? here : here / ".libs";
    const std::filesystem::path folder =
        exists(built / "libfarside.so") ? built : here / FARSIDE_BIN_TO_PLUGINS;
    if (!exists(folder)) {
        throw std::runtime_error(concat("its components are not in ", folder.string(),
                                        ". Install Farside again, or move all of it together."));
    }
    return {canonical(folder)};
}

}  // namespace farside::tools
