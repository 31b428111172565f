#pragma once

#include <array>

#include "mca/parameter.hpp"

/// The framework's own parameters.
namespace farside::mca::parameters {

inline constexpr Text component_path{
    {"farside_component_path", "",
     "Folders, between colons, to search for Farside's plugins before its own folder"}};

inline constexpr std::array<const Parameter*, 1> all{&component_path};

}  // namespace farside::mca::parameters
