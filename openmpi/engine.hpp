#pragma once

// This process's one-sided engine, from its first window to MPI_Finalize. All is thread-safe.

#include <vector>

#include "mca/osc.hpp"
#include "mca/statistics.hpp"
#include "openmpi/requests.hpp"

namespace farside::openmpi::engine {

/// Only takes note: a program without windows pays for nothing.
void prepare(bool thread_multiple) noexcept;
/// Loads and starts the engine unless it is running. Throws, with the reason, if it can't.
osc::Module& start();
/// All windows are gone by now. Joins the engine's thread.
void stop() noexcept;

/// Only while the engine is running.
RequestPool& requests() noexcept;

/// Zeroes before the first window, and the final figures after stop().
osc::Statistics statistics() noexcept;
std::vector<osc::Route> routes();
/// For a call that was refused before it reached the engine.
void count_error() noexcept;
/// Waits are timed while more calls have said true than false.
void want_wait_times(bool wanted) noexcept;

}  // namespace farside::openmpi::engine
