#pragma once

#include <array>

#include "mca/parameter.hpp"

namespace farside::openmpi::mpool_parameters {

inline constexpr mca::Flag enable{
    {"mpool_farside_enable", "true",
     "Take MPI_Alloc_mem's memory from shared memory, so that the node's other ranks reach windows "
     "on it by load and store. After fork, parent and child share such memory: neither gets a "
     "copy"}};

inline constexpr std::array<const mca::Parameter*, 1> all{&enable};

}  // namespace farside::openmpi::mpool_parameters
