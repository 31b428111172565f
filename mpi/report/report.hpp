#pragma once

#include <mpi.h>

namespace farside::mpi {

/// Has MPI_Finalize call `call` as it deletes the attributes of `comm`, after any that is set
/// later.
void call_at_finalize(MPI_Comm comm, MPI_Comm_delete_attr_function* call);

/// As soon as MPI is running: starts whatever the settings want recorded.
void prepare_reports();
bool reports_are_wanted();
/// Collective over `world`, which has all the job's ranks.
void deliver_reports(MPI_Comm world) noexcept;
/// Has MPI_Finalize do that, if they are wanted.
void report_at_finalize();

/// At the first window: gets ready for a job that doesn't finish, if they are wanted.
void prepare_partial_reports();
/// For early_end's thread. `cause` is null if it is another rank's.
void deliver_partial_reports(const char* cause) noexcept;

}  // namespace farside::mpi
