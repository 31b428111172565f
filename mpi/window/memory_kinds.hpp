#pragma once

// MPI-4.1's kinds of memory, and who serves a window where there are GPUs.

#include <optional>
#include <string>
#include <string_view>

#include "mca/osc.hpp"

namespace farside::mpi {

/// A value of mpi_assert_memory_alloc_kinds as a window echoes it: empty if any kind is unknown.
std::optional<std::string> normalize_asserted_kinds(std::string_view text);
/// Whether such a value, which may be empty, rules out all memory but the host's.
bool asserts_host_memory(std::string_view asserted);
/// For an MPI that reports none. Empty unless the program has a GPU driver that Farside can use.
std::string supported_memory_kinds();

/// Throws if the MPI is to serve the window, because it knows memory that Farside doesn't.
/// Returns whether it had better do so if the window spans nodes.
bool check_for_gpus(const osc::WindowConfig& config, std::string_view asserted);

}  // namespace farside::mpi
