#pragma once

namespace farside::openmpi {

/// Offers the engine's statistics to tools, through MPI_T.
void register_performance_variables();

}  // namespace farside::openmpi
