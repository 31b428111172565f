#pragma once

#include <array>

#include "mca/parameter.hpp"

namespace farside::btl::sm::parameters {

inline constexpr std::array<const mca::Parameter*, 0> all{};

}  // namespace farside::btl::sm::parameters
