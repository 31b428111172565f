#pragma once

// Progress both ways: the MPI's waits poll the engine, where it has a hook, and ours poll the MPI.

namespace farside::pmpi {

/// Does nothing the second time.
void start_progress();
/// Before MPI_Finalize, which in MPICH would wait for the hook for ever.
void end_hook() noexcept;
/// Within MPI_Finalize: the MPI is not to be polled any more.
void stop_progress() noexcept;

/// Polls the engine on behalf of a wait of the MPI's, and yields an idle core if others need it.
void poll_engine() noexcept;

}  // namespace farside::pmpi
