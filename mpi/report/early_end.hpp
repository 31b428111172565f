#pragma once

// Leaves a partial report and trace when the job is ended before MPI_Finalize. A thread writes
// them, since neither a signal's handler nor a call from one may. Until start() there is no thread
// and no handler, and the rest does nothing.

namespace farside::mpi::early_end {

/// From now on SIGTERM waits for that thread, and then has the effect that it had.
void start();
/// Gives SIGTERM back, and joins the thread.
void stop() noexcept;

// A signal's handler may call these two.

/// Has them written, and waits for that, a few seconds at most. `cause` is a literal.
void report_now(const char* cause) noexcept;
/// Has them written, because another rank is writing its own.
void join_in() noexcept;

}  // namespace farside::mpi::early_end
