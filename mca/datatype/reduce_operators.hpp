#pragma once

// MPI's predefined operations on one element. Each operator has the element's `size`, and an
// `apply(target, operand)` that takes any alignment and writes no byte of padding.

#include <cfloat>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "mca/datatype/numbers.hpp"

namespace farside::operators {

template <class T>
[[gnu::always_inline]] inline T read(const std::byte* from) noexcept {
    T value;
    std::memcpy(&value, from, sizeof value);
    return value;
}

template <class T>
[[gnu::always_inline]] inline void write(std::byte* to, T value) noexcept {
    constexpr bool is_x87 = std::is_same_v<T, long double> && LDBL_MANT_DIG == 64;
    std::memcpy(to, &value, is_x87 ? 10 : sizeof value);
}

// Integers come to the arithmetic operators as unsigned ones, so that they wrap around.
inline constexpr auto sum = [](auto left, auto right) { return left + right; };
inline constexpr auto prod = [](auto left, auto right) {
    // Promotion would make the product of two narrow integers a signed one, which can overflow.
    if constexpr (std::is_integral_v<decltype(left)>)
        return 1U * left * right;
    else
        return left * right;
};
inline constexpr auto min = [](auto left, auto right) { return right < left ? right : left; };
inline constexpr auto max = [](auto left, auto right) { return right > left ? right : left; };
inline constexpr auto land = [](auto left, auto right) { return left != 0 && right != 0; };
inline constexpr auto lor = [](auto left, auto right) { return (left | right) != 0; };
inline constexpr auto lxor = [](auto left, auto right) { return (left != 0) != (right != 0); };
inline constexpr auto band = [](auto left, auto right) { return left & right; };
inline constexpr auto bor = [](auto left, auto right) { return left | right; };
inline constexpr auto bxor = [](auto left, auto right) { return left ^ right; };

template <class T, const auto& Function>
struct Scalar {
    static constexpr std::size_t size = sizeof(T);

    [[gnu::always_inline]] static void apply(std::byte* target, const std::byte* operand) noexcept {
        write(target, static_cast<T>(Function(read<T>(target), read<T>(operand))));
    }
};

/// By the textbook formula, as Fortran multiplies: infinite parts get no special care.
template <class T>
struct ComplexProduct {
    static constexpr std::size_t size = 2 * sizeof(T);

    static void apply(std::byte* target, const std::byte* operand) noexcept {
        const T a = read<T>(target);
        const T b = read<T>(target + sizeof(T));
        const T c = read<T>(operand);
        const T d = read<T>(operand + sizeof(T));
        write(target, static_cast<T>(a * c - b * d));
        write(target + sizeof(T), static_cast<T>(a * d + b * c));
    }
};

/// Whose pair minloc, maxloc and replace leave in the target.
enum class Keep : std::uint8_t { least, greatest, operand };

template <class Value, class Index, Keep Which>
struct Located {
    static constexpr std::size_t index_at = sizeof(Value) < 4 ? 4 : sizeof(Value);
    static constexpr std::size_t size = index_at + sizeof(Index);

    static void apply(std::byte* target, const std::byte* operand) noexcept {
        const auto held = read<Value>(target);
        const auto value = read<Value>(operand);
        const auto index = read<Index>(operand + index_at);
        const bool better = Which == Keep::least ? value < held : value > held;
        if (Which == Keep::operand || better ||
            (value == held && index < read<Index>(target + index_at))) {
            write(target, value);
            write(target + index_at, index);
        }
    }
};

}  // namespace farside::operators
