#pragma once

// This process's one-sided engine, from its first window to the MPI's end. All is thread-safe.

#include "mca/osc.hpp"

namespace farside::mpi::runtime {

/// Loads and starts the engine unless it is running. Throws, with the reason, if it can't.
osc::Module& start();
/// As osc::Module's, if the engine is running.
void allow_threads();
/// For the host's progress loop, at any time before stop().
int progress() noexcept;
/// All windows are gone by now. Joins the engine's thread.
void stop() noexcept;

/// As osc::StatusService's, if there is one.
void announce_end();

/// Zeroes before the first window, and the final figures after stop().
osc::Statistics statistics() noexcept;
std::vector<osc::TransportUse> routes();
/// For a call that failed.
void count_error() noexcept;
/// Waits are timed while more calls have said true than false.
void want_wait_times(bool wanted) noexcept;

}  // namespace farside::mpi::runtime
