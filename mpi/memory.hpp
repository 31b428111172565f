#pragma once

// MPI_Alloc_mem's memory.

#include <cstddef>
#include <string_view>

namespace farside::mpi {

/// Whether the settings allow shared memory, and it can be had. The first call loads btl_sm.
bool has_shared_memory(std::string_view btl_list) noexcept;

/// Only if it has. Null where the heap is to serve instead.
void* allocate_shared(std::size_t size, std::size_t alignment) noexcept;
/// Returns false, having done nothing, unless allocate_shared() gave `memory`.
bool free_shared(void* memory) noexcept;

}  // namespace farside::mpi
