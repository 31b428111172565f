#pragma once

// A slot of an eager ring. The bytes of one RDMA write may land in any order, so a slot counts as
// arrived only once its checksum, a 64-bit hash of its contents and sequence number, is right.

#include <atomic>
#include <optional>

#include "btl_verbs/wire.hpp"
#include "opal/backoff.hpp"

namespace farside::btl::verbs {

/// How much of a slot a frame fills.
constexpr std::size_t filled_size(std::size_t frame_size) noexcept {
    return sizeof(RingPrefix) + round_up(frame_size, sizeof(std::uint64_t));
}

/// Hashes the prefix's other fields as given, since the slot's own may still be changing.
inline std::uint64_t checksum_of(const RingPrefix& prefix, const std::byte* slot,
                                 std::uint64_t secret) noexcept {
    const auto mix = [](std::uint64_t value) {
        const __uint128_t product = static_cast<__uint128_t>(value) * 0x9E3779B97F4A7C15U;
        return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64U);
    };
    std::uint64_t hash = mix(secret ^ (std::uint64_t{prefix.sequence} << 32U | prefix.frame_size));
    for (std::size_t at = sizeof prefix; at < filled_size(prefix.frame_size); at += sizeof hash) {
        hash = mix(hash ^ load<std::uint64_t>(slot + at));
    }
    return hash;
}

/// Writes the prefix of a slot whose frame is in place.
inline void write_prefix(std::byte* slot, std::size_t frame_size, std::uint32_t sequence,
                         std::uint64_t secret) noexcept {
    RingPrefix prefix{0, sequence, static_cast<std::uint32_t>(frame_size)};
    prefix.checksum = checksum_of(prefix, slot, secret);
    store(slot, prefix);
}

/// The frame with that sequence number, if all of it is in the slot.
inline std::optional<ByteView> arrived_frame(const std::byte* slot, std::uint32_t sequence,
                                             std::uint64_t secret) noexcept {
    const auto prefix = load<RingPrefix>(slot);
    std::atomic_signal_fence(std::memory_order_acquire);  // work on the copy, not on the slot
    if (prefix.sequence != sequence || prefix.frame_size > small_frame ||
        prefix.checksum != checksum_of(prefix, slot, secret)) {
        return std::nullopt;
    }
    memory_fence(std::memory_order_acquire);
    return ByteView(slot + sizeof prefix, prefix.frame_size);
}

}  // namespace farside::btl::verbs
