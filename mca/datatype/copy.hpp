#pragma once

// Moving data between layouts. A `base` may be null, for MPI_BOTTOM, and nothing need be aligned.

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "mca/datatype/cursor.hpp"
#include "opal/bytes.hpp"

namespace farside {

/// Moves `Width` to twice `Width` bytes as a first and a last `Width`, which may overlap.
template <std::size_t Width>
[[gnu::always_inline]] inline void copy_ends(std::byte* to, const std::byte* from,
                                             std::size_t size) noexcept {
    std::array<std::byte, Width> first;
    std::array<std::byte, Width> last;
    std::memcpy(first.data(), from, Width);
    std::memcpy(last.data(), from + size - Width, Width);
    std::memcpy(to, first.data(), Width);
    std::memcpy(to + size - Width, last.data(), Width);
}

/// memmove, inline for the small sizes whose cost would otherwise be the call.
inline void copy_bytes(std::byte* to, const std::byte* from, std::size_t size) noexcept {
    if (size == 8) {
        store(to, load<std::uint64_t>(from));
    } else if (size > 32) {
        std::memmove(to, from, size);
    } else if (size > 16) {
        copy_ends<16>(to, from, size);
    } else if (size > 8) {
        copy_ends<8>(to, from, size);
    } else if (size >= 4) {
        copy_ends<4>(to, from, size);
    } else if (size >= 2) {
        copy_ends<2>(to, from, size);
    } else if (size == 1) {
        *to = *from;
    }
}

inline constexpr std::size_t max_compare_bytes = 16;

/// `result` may be where `value` or `expected` is.
template <class Word>
void swap_word_if_equal(std::byte* target, const void* value, const void* expected,
                        void* result) noexcept {
    const auto old = load<Word>(target);
    if (old == load<Word>(expected)) store(target, load<Word>(value));
    store(result, old);
}

/// The same for any size up to max_compare_bytes.
inline void swap_if_equal(std::byte* target, const void* value, const void* expected, void* result,
                          std::size_t size) noexcept {
    if (size == 8) return swap_word_if_equal<std::uint64_t>(target, value, expected, result);
    if (size == 4) return swap_word_if_equal<std::uint32_t>(target, value, expected, result);
    std::array<std::byte, max_compare_bytes> old;
    std::memcpy(old.data(), target, size);
    if (std::memcmp(old.data(), expected, size) == 0) std::memmove(target, value, size);
    std::memcpy(result, old.data(), size);
}

void gather(std::byte* packed, const std::byte* base, const Run& run) noexcept;
void scatter(std::byte* base, const Run& run, const std::byte* packed) noexcept;

// Each moves its cursors on by `size` bytes. Writing through a cursor on Datatype::by_element()
// leaves the holes inside elements alone; `size` is then a whole number of elements.
void pack(std::byte* packed, const std::byte* base, Cursor& cursor, std::size_t size) noexcept;
void unpack(std::byte* base, Cursor& cursor, const std::byte* packed, std::size_t size) noexcept;
void copy(std::byte* to_base, Cursor& to, const std::byte* from_base, Cursor& from,
          std::size_t size) noexcept;

}  // namespace farside
