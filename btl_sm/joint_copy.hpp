#pragma once

#include <atomic>
#include <cstdint>

#include "btl_sm/key.hpp"
#include "btl_sm/peer_memory.hpp"

namespace farside::btl::sm {

/// A large put or get that its target may join in, since two cores copy faster than one. The origin
/// claims chunks from the front and the target from the back, so a target that is busy elsewhere
/// delays nothing. It lives in shared memory, and holds one transfer at a time.
class alignas(cache_line) JointCopy {
public:
    // For the origin.

    /// The previous transfer must be settled.
    void offer(const Copy& transfer, const Key& key, std::uint64_t offset) noexcept;
    /// Copies chunks until none is left. After a failure, nobody starts another.
    [[nodiscard]] Failure work(const Copy& transfer, PeerMemory& target) noexcept;
    /// Whether the target has finished with every chunk that it claimed.
    [[nodiscard]] bool is_settled() const noexcept;
    /// Whether the target failed to copy its share, which the origin must then do itself.
    [[nodiscard]] bool was_fumbled() const noexcept { return fumbled_.load(); }
    [[nodiscard]] Copy target_share(const Copy& transfer) const noexcept;

    /// For the target, whose context has `secret`.
    void assist(PeerMemory& origin, std::uint64_t secret) noexcept;

private:
    /// Chunk numbers.
    struct alignas(std::uint64_t) Range {
        std::uint32_t front;
        std::uint32_t back;
    };

    /// Stable, and read by the target, only while the target holds a chunk.
    struct Job {
        Key key;
        std::uint64_t offset;
        std::uint64_t size;
        Location origin;
        Direction direction;  ///< as the origin sees it
    };

    static bool copy_for_origin(const Job& job, std::uint32_t chunk, PeerMemory& origin,
                                std::uint64_t secret) noexcept;

    std::atomic<Range> unclaimed_{Range{0, 0}};
    std::atomic<std::uint32_t> settled_from_{0};  ///< the target is done with chunks from here on
    std::atomic<bool> fumbled_{false};
    alignas(cache_line) Job job_{};
};

}  // namespace farside::btl::sm
