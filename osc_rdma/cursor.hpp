#pragma once

#include <cstddef>
#include <cstdint>

#include "mca/datatype.hpp"

namespace farside::osc {

/// `count` blocks of `length` bytes, the first at `offset` and each `stride` after the last.
struct Run {
    std::int64_t offset;
    std::uint64_t length;
    std::uint64_t count = 1;
    std::int64_t stride = 0;

    [[nodiscard]] std::uint64_t bytes() const noexcept { return length * count; }
};

/// Walks the data of `count` items in type-map order, in the longest runs that it can: many items
/// of a one-block type are one run. Allocates nothing unless the type is nested unusually deep.
class Cursor {
public:
    /// `type` must outlive the cursor.
    Cursor(const Datatype& type, std::size_t count);

    /// The next run, of 1 to `limit` bytes: whole blocks if one fits, or else a part of one.
    /// There must be data left, and `limit` must be positive.
    Run next(std::size_t limit) noexcept;
};

}  // namespace farside::osc
