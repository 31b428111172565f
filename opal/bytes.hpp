#pragma once

#include <cstddef>
#include <cstring>
#include <span>
#include <type_traits>
#include <vector>

namespace farside {

using Bytes = std::vector<std::byte>;
using ByteView = std::span<const std::byte>;

inline constexpr std::size_t cache_line = 64;

constexpr std::size_t round_up(std::size_t size, std::size_t unit) {
    return (size + unit - 1) / unit * unit;
}

/// Reads a value from memory of any alignment.
template <class T>
requires std::is_trivially_copyable_v<T> T load(const void* from) {
    T value;
    std::memcpy(&value, from, sizeof value);
    return value;
}

/// Writes a value to memory of any alignment.
template <class T>
requires std::is_trivially_copyable_v<T>
void store(void* to, const T& value) { std::memcpy(to, &value, sizeof value); }

template <class T>
requires std::is_trivially_copyable_v<T> ByteView bytes_of(const T& value) {
    return std::as_bytes(std::span(&value, 1));
}

}  // namespace farside
