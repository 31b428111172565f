#pragma once

#include <cstddef>

#include "osc_rdma/cursor.hpp"

namespace farside::osc {

/// Applies one operation to one kind of element: target = target OP operand, vectorised for the CPU
/// that runs it. Sizes are in bytes, and whole numbers of elements; nothing need be aligned.
/// Integers wrap around. Atomicity is the caller's business.
struct Reducer {
    void (*dense)(std::byte* target, const std::byte* operands, std::size_t size) noexcept;
    void (*strided)(std::byte* base, const Run& run, const std::byte* operands) noexcept;
};

/// Null if `op` means nothing for `element`. `replace` and `no_op` suit every element but `mixed`.
/// An inline table look-up.
const Reducer* find_reducer(Op op, Element element) noexcept;

}  // namespace farside::osc
