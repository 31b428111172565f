#pragma once

// The plugin that checks, profiles and traces, if the user wants any of that.

#include "mca/insight.hpp"

namespace farside::mpi::watching {

/// For the end of MPI_Init. Says why if the plugin can't be had.
void start() noexcept;
/// Null unless it is running.
insight::Module* module() noexcept;
/// Another, which watches nothing, to merge profiles in.
Ref<insight::Module> make_merger();
[[nodiscard]] bool checks() noexcept;
/// All windows are gone by now.
void stop() noexcept;

}  // namespace farside::mpi::watching
