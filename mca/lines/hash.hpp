#pragma once

#include <cstdint>

namespace farside::lines {

/// Adds a word to a hash. A change in any one word changes the result.
constexpr std::uint64_t mix(std::uint64_t hash, std::uint64_t word) noexcept {
    hash = (hash ^ word) * 0x9E3779B97F4A7C15U + 1;
    return hash ^ hash >> 32U;
}

}  // namespace farside::lines
