#pragma once

#include <cstdint>
#include <optional>

#include "btl_sm/fragment.hpp"
#include "btl_sm/inbox.hpp"
#include "btl_sm/peer_memory.hpp"
#include "btl_sm/ring.hpp"
#include "mca/btl.hpp"

namespace farside::btl::sm {

/// The fragments that one peer has yet to read, oldest first.
class UnreadFragments {
public:
    /// All that a peer which makes no progress can tie up.
    static constexpr std::size_t limit = 32;

    void push(Fragment& fragment) noexcept {
        (count_++ == 0 ? oldest_ : newest_->next_referenced) = &fragment;
        newest_ = &fragment;
    }
    /// Whether the peer is done with the oldest, once it has consumed up to `position`.
    [[nodiscard]] bool is_due(std::uint64_t position) const noexcept {
        return count_ != 0 && oldest_->is_returned(position);
    }
    [[nodiscard]] const Fragment* newest() const noexcept { return count_ ? newest_ : nullptr; }
    /// There must be one.
    [[nodiscard]] Fragment* pop() noexcept {
        --count_;
        return std::exchange(oldest_, oldest_->next_referenced);
    }
    [[nodiscard]] std::size_t count() const noexcept { return count_; }

private:
    Fragment* oldest_ = nullptr;
    Fragment* newest_ = nullptr;
    std::size_t count_ = 0;
};

/// What a context knows of a peer that it sends to.
class Endpoint final : public btl::Endpoint {
    OBJ_CLASS(Endpoint, btl::Endpoint);

public:
    /// A joint copy whose last chunk the peer is still working on.
    struct PendingCopy {
        Copy transfer;
        Failure failure;  ///< of the origin's share
        Completion* done;
    };

    explicit Endpoint(const Address& peer) noexcept : address(peer), memory(peer) {}

    /// Whether something is unfinished until the peer acts.
    [[nodiscard]] bool is_busy() const noexcept {
        return pending_copy ||
               (!failure && (writer.consumed() < awaited || awaited_queue_entries != 0));
    }
    [[nodiscard]] bool is_waiting() const noexcept { return stalled || is_busy(); }
    [[nodiscard]] bool has_left() const noexcept {
        return inbox->state != Inbox::State::open || (has_ring() && writer.ring()->released);
    }
    /// Whether a post that was told `try_again` is worth repeating.
    [[nodiscard]] bool can_resume() const noexcept {
        if (!stalled || unread.is_due(0)) return stalled;
        if (has_ring())
            return writer.ring()->consumed != stalled_at || unread.count() < stalled_unread;
        return unread.count() < UnreadFragments::limit && !inbox->shared_queue.is_full(partition);
    }
    [[nodiscard]] bool has_ring() const noexcept { return writer.ring() != nullptr; }

    Inbox* inbox = nullptr;  ///< null only after a failure
    unsigned partition = 0;  ///< of its shared queue
    RingWriter writer;
    /// It has had `recent_queue_entries` since the context's queue entry of this number.
    std::uint64_t counting_since = 0;
    unsigned recent_queue_entries = 0;
    bool watched = false;  ///< is in its context's list
    bool stalled = false;
    bool failure_reported = false;
    Failure failure;

    /// Bit i: a message has named this process's segment i. The peer can only map a segment while
    /// we live, so the first such message is awaited, and so is the first in the ring.
    std::uint64_t segments_named = 0;
    std::uint64_t awaited = 0;           ///< the ring position whose consumption we want to hear of
    unsigned awaited_queue_entries = 0;  ///< and the queued references whose return we do
    std::uint64_t stalled_at = 0;        ///< what the peer had consumed when a post stalled
    std::size_t stalled_unread = 0;      ///< and how many fragments it held
    std::uint64_t invited = 0;           ///< the position after the last invitation
    UnreadFragments unread;
    std::optional<PendingCopy> pending_copy;

    Address address;
    PeerMemory memory;
};

}  // namespace farside::btl::sm
