#pragma once

// Moving data between layouts. A `base` may be null, for MPI_BOTTOM, and nothing need be aligned.

#include <cstddef>

#include "osc_rdma/cursor.hpp"

namespace farside::osc {

/// memmove, inline for the small sizes whose cost would otherwise be the call.
inline void copy_bytes(std::byte* to, const std::byte* from, std::size_t size) noexcept;

void gather(std::byte* packed, const std::byte* base, const Run& run) noexcept;
void scatter(std::byte* base, const Run& run, const std::byte* packed) noexcept;

// Each moves its cursors on by `size` bytes. Writing through a cursor on Datatype::by_element()
// leaves the holes inside elements alone; `size` is then a whole number of elements.
void pack(std::byte* packed, const std::byte* base, Cursor& cursor, std::size_t size) noexcept;
void unpack(std::byte* base, Cursor& cursor, const std::byte* packed, std::size_t size) noexcept;
void copy(std::byte* to_base, Cursor& to, const std::byte* from_base, Cursor& from,
          std::size_t size) noexcept;

}  // namespace farside::osc
