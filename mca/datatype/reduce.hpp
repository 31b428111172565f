#pragma once

#include <array>
#include <cstddef>

#include "mca/datatype/cursor.hpp"
#include "mca/datatype/simd.hpp"

namespace farside {

/// Applies one operation to one kind of element: target = target OP operand, vectorised for the CPU
/// that runs it. Sizes are in bytes, and whole numbers of elements; nothing need be aligned.
/// Integers wrap around. Atomicity is the caller's business.
struct Reducer {
    void (*dense)(std::byte* target, const std::byte* operands, std::size_t size) noexcept;
    void (*strided)(std::byte* base, const Run& run, const std::byte* operands) noexcept;
};

/// By Op, then by Element, `mixed` included. A pair that means nothing has null functions.
using ReducerTable = std::array<std::array<Reducer, element_count + 1>, op_count>;

/// All levels give the same results. Only those up to best_simd() can run.
const ReducerTable& reducers_for(Simd level) noexcept;

/// A copy of the best table, made when the engine is loaded.
[[gnu::visibility("hidden")]] extern const ReducerTable best_reducers;

/// Null if `op` means nothing for `element`. `replace` and `no_op` suit every element but `mixed`.
inline const Reducer* find_reducer(Op op, Element element) noexcept {
    const Reducer& reducer =
        best_reducers[static_cast<std::size_t>(op)][static_cast<std::size_t>(element)];
    return reducer.dense ? &reducer : nullptr;
}

}  // namespace farside
