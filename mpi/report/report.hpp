#pragma once

namespace farside::mpi {

/// For the end of MPI_Init. Arranges what `osc_farside_report` and `_check_leaks` ask for.
void schedule_reports();

}  // namespace farside::mpi
