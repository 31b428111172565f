#pragma once

// Progress both ways: the MPI's waits poll the engine, where it has a hook, and ours poll the MPI.

namespace farside::pmpi {

/// Does nothing the second time.
void start_progress();
/// Before a model's end, which in MPICH would wait for the hook for ever.
void pause_hook() noexcept;
/// After it, if others are left.
void resume_hook() noexcept;
/// Within the last model's end: the MPI is not to be polled any more.
void stop_progress() noexcept;
/// After that: a Session may start the MPI again.
void forget_progress() noexcept;

/// Polls the engine on behalf of a wait of the MPI's, and yields an idle core if others need it.
void poll_engine() noexcept;

}  // namespace farside::pmpi
