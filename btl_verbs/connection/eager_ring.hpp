#pragma once

// Eager RDMA: a busy peer writes its small frames straight into a ring that the receiver polls.
//
// A write wakes nobody, so the receiver closes the ring before it sleeps, without the writer's
// help. The writer raises `ring_claims` and then looks at `ring_closed`; the reader's adapter sets
// `ring_closed` and then fetches `ring_claims`. Either the writer sees the ring closed and uses a
// send, or the reader learns of the slot and waits for it.

#include <optional>

#include "btl_verbs/queue/queue_pair.hpp"

namespace farside::btl::verbs {

class RingWriter {
public:
    /// `secret` is the reader's.
    RingWriter(const RemoteSpan& ring, RingFlags& flags, std::uint64_t secret) noexcept
        : ring_(ring), flags_(flags), secret_(secret) {}

    [[nodiscard]] std::size_t slots() const noexcept { return ring_.size / ring_slot_size; }

    /// Takes the next slot, which must be free, unless the ring is closed.
    [[nodiscard]] bool claim() noexcept;
    /// Adds the prefix to a fragment's frame, and aims it at the slot just claimed.
    Request& prepare(SendFragment& fragment, std::size_t frame_size) noexcept;

private:
    RemoteSpan ring_;
    RingFlags& flags_;
    std::uint64_t secret_;
    std::uint32_t claims_ = 0;
    std::size_t offset_ = 0;
};

class RingReader final : private Outgoing {
public:
    /// `ring` is zeroed. `queue` leads to the writer, whose RingFlags is `writers_flags`.
    RingReader(BlockLease ring, const PinnedBlock& flags, const RemoteSpan& writers_flags,
               QueuePair& queue, std::uint64_t secret) noexcept;

    [[nodiscard]] const RemoteSpan& span() const noexcept { return ring_->span; }

    /// The next frame, if all of it has arrived. It is valid until its credit is returned.
    [[nodiscard]] std::optional<ByteView> peek() const noexcept;
    void advance() noexcept;

    /// Whether the ring is empty and will stay so.
    [[nodiscard]] bool is_closed() const noexcept {
        return state_ == State::shut && writers_claims_ == static_cast<std::uint8_t>(taken_);
    }
    // Each takes a step, if one is needed and there is room for it.
    void close() noexcept;
    void reopen() noexcept;

private:
    enum class State : std::uint8_t { open, shutting, shut };

    bool set_closed(bool closed) noexcept;
    void finish(const Failure& failure) noexcept override;

    BlockLease ring_;
    const PinnedBlock& flags_;
    RemoteSpan writers_flags_;
    QueuePair& queue_;
    std::uint64_t secret_;
    std::size_t offset_ = 0;
    std::uint32_t taken_ = 0;
    State state_ = State::open;
    std::uint8_t writers_claims_ = 0;
};

}  // namespace farside::btl::verbs
