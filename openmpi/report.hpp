#pragma once

namespace farside::openmpi {

/// Arranges for MPI_Finalize to give the report that `osc_farside_report` asks for, if any.
void schedule_report();

}  // namespace farside::openmpi
