#pragma once

// Memory that keeps its pages until its owner says otherwise, as MPI_Alloc_mem's shared memory
// does. A port may therefore register it once, which for any other could leave the adapter with
// pages that the process has since unmapped. Thread-safe.

#include <cstddef>
#include <memory>
#include <span>

#include "opal/api.hpp"

namespace farside::btl::owned_memory {

using Block = std::span<std::byte>;

FARSIDE_API void add(Block block);
/// Must precede the end of a block that was added. Does nothing for any other address.
FARSIDE_API void remove(const void* start) noexcept;
/// The block that holds `address`, if any. It expires when the block is removed.
std::weak_ptr<const Block> find(const std::byte* address);

}  // namespace farside::btl::owned_memory
