#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>

#include "btl_sm/inbox.hpp"
#include "btl_sm/key.hpp"
#include "mca/btl.hpp"

namespace farside::btl::sm {

enum class Direction : std::uint8_t { to_peer, from_peer };

/// A copy between this process and a peer.
struct Copy {
    Direction direction;
    std::span<std::byte> local;
    std::uint64_t remote;  ///< in the peer's address space
    std::byte* mapped;     ///< the same place here, or null

    [[nodiscard]] Copy part(std::size_t offset, std::size_t size) const noexcept {
        return {direction, local.subspan(offset, size), remote + offset,
                mapped ? mapped + offset : nullptr};
    }
};

/// What a cross-memory call costs before it has copied anything, by measurement. Nothing if this
/// process may not make one; a sandbox may forbid it.
std::optional<std::chrono::nanoseconds> time_to_attach() noexcept;

/// The address space of a peer context's process.
class PeerMemory {
public:
    explicit PeerMemory(const Address& peer) noexcept : peer_(peer) {}

    /// Where loads and stores reach that memory; null if they don't. Throws if mapping fails.
    [[nodiscard]] std::byte* map(const Location& location, std::size_t size) const;
    /// Whether cross-memory attach reaches the peer. Returns 0 or an `errno` value.
    [[nodiscard]] int probe() noexcept;
    [[nodiscard]] Failure copy(const Copy& transfer) noexcept;

private:
    Address peer_;
    std::int64_t trusted_until_ = 0;  ///< in milliseconds
};

}  // namespace farside::btl::sm
