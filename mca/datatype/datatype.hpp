#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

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
    int128,
    uint8,
    uint16,
    uint32,
    uint64,
    uint128,
    float16,
    bfloat16,
    float32,
    float64,
    long_double,
    float128,
    complex_float16,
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
constexpr std::size_t element_size(Element element) noexcept {
    using enum Element;
    switch (element) {
        case int8:
        case uint8: return 1;
        case int16:
        case uint16:
        case float16:
        case bfloat16: return 2;
        case int32:
        case uint32:
        case float32:
        case complex_float16: return 4;
        case int64:
        case uint64:
        case float64:
        case complex_float32:
        case int16_int32:
        case int32_int32:
        case float32_int32:
        case float32_float32: return 8;
        case int64_int32:
        case float64_int32: return 12;
        case int128:
        case uint128:
        case float128:
        case complex_float64:
        case float64_float64: return 16;
        case complex_float128: return 32;
        case long_double: return sizeof(long double);
        case complex_long_double: return 2 * sizeof(long double);
        case long_double_int32: return sizeof(long double) + 4;
        case mixed: break;
    }
    return 0;
}

/// MPI's groups of predefined types, which decide the operations that a type allows.
enum class Family : std::uint8_t {
    integer,
    fortran_integer,  ///< takes no logical operation
    floating,
    complex,
    logical,
    pair,
    text,  ///< can only be replaced and read
};

/// The layout of an MPI datatype. Immutable, so any thread may use and release it.
///
/// A layout is a list of steps in type-map order, each a strided run of blocks or a loop over
/// another layout. Its memory follows the length of the type's description, never its counts.
/// The builders throw Error(Status::bad_type) if a size or a bound doesn't fit in 63 bits.
class FARSIDE_API Datatype : public Object {
    OBJ_CLASS(Datatype, Object);

public:
    /// `count` times the same thing, the first at `offset` and each `stride` after the last.
    struct Step {
        std::int64_t offset;
        std::int64_t stride;
        std::uint64_t count;  ///< positive
        std::int64_t what;    ///< a block's length if positive; otherwise see body_of()

        [[nodiscard]] bool is_loop() const noexcept { return what <= 0; }
    };

    /// `length` consecutive items at a displacement in bytes.
    class Builder;

    ~Datatype() override;

    /// In the family that C gives `element`, which must not be `mixed`.
    static Ref<const Datatype> predefined(Element element);
    static Ref<const Datatype> predefined(Element element, Family family);
    static Ref<const Datatype> contiguous(std::size_t count, const Datatype& type);

    /// Bytes of data in one item.
    [[nodiscard]] std::size_t size() const noexcept { return size_; }
    [[nodiscard]] std::ptrdiff_t lb() const noexcept { return lb_; }
    [[nodiscard]] std::ptrdiff_t extent() const noexcept { return extent_; }
    /// One item's data lies in [true_lb, true_ub) from its address. Both are 0 if it has none.
    [[nodiscard]] std::ptrdiff_t true_lb() const noexcept { return true_lb_; }
    [[nodiscard]] std::ptrdiff_t true_ub() const noexcept { return true_ub_; }
    /// Whether any number of items are one gapless ascending block that starts at their address.
    [[nodiscard]] bool dense() const noexcept { return dense_; }
    [[nodiscard]] bool predefined() const noexcept { return predefined_; }

    [[nodiscard]] Element element() const noexcept { return element_; }
    /// Whether an accumulate may apply `op`. Never for a `mixed` type.
    [[nodiscard]] bool allows(Op op) const noexcept {
        return (allowed_ >> static_cast<unsigned>(op) & 1U) != 0;
    }
    /// Whether MPI_Compare_and_swap takes it: a predefined integer, logical or byte.
    [[nodiscard]] bool comparable() const noexcept { return comparable_; }
    /// The layout in which each block is a whole number of elements of element_size(), as
    /// accumulates need. It is this one, unless an element has a hole inside (MPI_SHORT_INT).
    [[nodiscard]] const Datatype& by_element() const noexcept {
        return by_element_ ? *by_element_ : *this;
    }
    /// Whether this is a by_element() layout whose blocks include holes. It is never dense().
    [[nodiscard]] bool covers_holes() const noexcept { return covers_holes_; }

    [[nodiscard]] std::span<const Step> steps() const noexcept { return steps_; }
    /// What one of this layout's loops repeats.
    [[nodiscard]] const Datatype& body_of(const Step& loop) const noexcept {
        return *bodies_[static_cast<std::size_t>(-loop.what)];
    }
    /// How many loops deep the layout is: 0 if every step is a run.
    [[nodiscard]] std::size_t depth() const noexcept { return depth_; }

private:
    Datatype() = default;
    static Ref<Datatype> block_of(Element element, Family family);

    bool dense_ = false;
    bool predefined_ = false;
    bool comparable_ = false;
    bool covers_holes_ = false;
    Element element_ = Element::mixed;
    std::uint16_t allowed_ = 0;  ///< a bit for each Op
    std::size_t size_ = 0;
    std::ptrdiff_t extent_ = 0;
    std::ptrdiff_t true_lb_ = 0;
    std::ptrdiff_t true_ub_ = 0;
    Ref<const Datatype> by_element_;
    std::ptrdiff_t lb_ = 0;
    std::size_t depth_ = 0;
    std::vector<Step> steps_;
    std::vector<Ref<const Datatype>> bodies_;
};

}  // namespace farside
