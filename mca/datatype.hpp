#pragma once

#include <cstddef>
#include <cstdint>

#include "opal/object.hpp"

namespace farside {

/// MPI's predefined operations.
enum class Op : std::uint8_t {
    no_op,
    replace,
    sum,
    prod,
    min,
    max,
    land,
    lor,
    lxor,
    band,
    bor,
    bxor,
    minloc,
    maxloc,
};
inline constexpr std::size_t op_count = static_cast<std::size_t>(Op::maxloc) + 1;

/// How a predefined type is represented, which is all that arithmetic on it needs.
enum class Element : std::uint8_t {
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
    float32,
    float64,
    long_double,
    float128,
    complex_float32,
    complex_float64,
    complex_long_double,
    complex_float128,
    // Value and index, for minloc and maxloc.
    int16_int32,
    int32_int32,
    int64_int32,
    float32_int32,
    float64_int32,
    long_double_int32,
    float32_float32,
    float64_float64,
    mixed,  ///< of a datatype built from several predefined types; keep last
};
inline constexpr std::size_t element_count = static_cast<std::size_t>(Element::mixed);

/// Bytes from an element's first to its last; trailing padding doesn't count. 0 for `mixed`.
constexpr std::size_t element_size(Element element) noexcept;

/// The layout of an MPI datatype. Immutable, so any thread may use and release it.
class FARSIDE_API Datatype : public Object {
    OBJ_CLASS(Datatype, Object);

public:
    /// Bytes of data in one item.
    [[nodiscard]] std::size_t size() const noexcept;
    [[nodiscard]] std::ptrdiff_t extent() const noexcept;
    /// One item's data lies in [true_lb, true_ub) from its address.
    [[nodiscard]] std::ptrdiff_t true_lb() const noexcept;
    [[nodiscard]] std::ptrdiff_t true_ub() const noexcept;
    /// Whether any number of items are one gapless ascending block that starts at their address.
    [[nodiscard]] bool dense() const noexcept;
    [[nodiscard]] bool predefined() const noexcept;

    [[nodiscard]] Element element() const noexcept;
    /// Whether an accumulate may apply `op`. Never for a `mixed` type.
    [[nodiscard]] bool allows(Op op) const noexcept;
    /// Whether MPI_Compare_and_swap takes it: a predefined integer, logical or byte.
    [[nodiscard]] bool comparable() const noexcept;
    /// The layout in which each block is a whole number of elements of element_size(), as
    /// accumulates need. It is this one, unless an element has a hole inside (MPI_SHORT_INT).
    [[nodiscard]] const Datatype& by_element() const noexcept;
};

}  // namespace farside
