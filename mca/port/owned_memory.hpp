#pragma once

// Memory that Farside allocates and frees itself, as it does MPI_Alloc_mem's shared memory. Its
// pages stay until it is removed here, so a port may keep it registered without asking the kernel,
// which doesn't vouch for shared memory. Thread-safe.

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
