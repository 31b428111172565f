// Messages by way of the shared queue, for peers without a ring, and the step from one to the
// other.

#include "btl_sm/context.hpp"
#include "opal/log.hpp"

namespace farside::btl::sm {
namespace {

/// A peer earns a ring by getting this many of a run of the context's queue entries.
constexpr unsigned queue_entries_for_a_ring = 16;
constexpr unsigned run_of_queue_entries = queue_entries_for_a_ring * Inbox::max_rings;

}  // namespace

Posted Context::send_queue_entry(Endpoint& peer, Fragment& fragment) noexcept {
    if (fragment.length <= QueueEntry::max_body) {
        if (!post(peer, QueueEntry::Kind::copied, fragment.tag,
                  {fragment.payload, fragment.length}))
            return stall(peer);
        fragment.recycle();
        wake(peer);
        return Posted::done;
    }
    if (peer.unread.count() == UnreadFragments::limit) collect_unread(peer);
    fragment.receipt.store(false, std::memory_order_relaxed);
    const QueuedReference reference{{fragment.shared, fragment.length}, address_.inbox};
    if (peer.unread.count() == UnreadFragments::limit ||
        !post(peer, QueueEntry::Kind::referenced, fragment.tag, bytes_of(reference))) {
        return stall(peer);
    }
    fragment.referenced_until = 0;
    return note_reference(peer, fragment);
}

bool Context::post(Endpoint& peer, QueueEntry::Kind kind, std::uint8_t tag,
                   ByteView body) noexcept {
    if (!peer.inbox->shared_queue.post(peer.partition, {name_, queue_entries_sent_, kind, tag, 0},
                                       body))
        return false;
    ++queue_entries_sent_;
    ++peer.recent_queue_entries;
    return true;
}

bool Context::keeps_busy(Endpoint& peer) const noexcept {
    if (queue_entries_sent_ - peer.counting_since > run_of_queue_entries) {
        peer.counting_since = queue_entries_sent_;
        peer.recent_queue_entries = 0;
    }
    return peer.recent_queue_entries >= queue_entries_for_a_ring;
}

/// Failure is no error: queue entries still get there.
bool Context::open_ring(Endpoint& peer) noexcept {
    peer.recent_queue_entries = 0;
    if (peer.stalled || !peer.inbox->admit_ring()) return false;
    Arena& arena = Arena::instance();
    std::byte* memory = nullptr;
    try {
        memory = arena.allocate_pooled(sizeof(Ring));
    } catch (const std::exception& error) {
        explain(Topic::btl, "sm: a busy peer gets no ring: ", error.what());
    }
    if (memory) {
        auto* ring = new (memory) Ring;
        ring->source = name_;
        ring->source_inbox = address_.inbox;
        if (post(peer, QueueEntry::Kind::ring, 0, bytes_of(arena.address_of(ring)))) {
            peer.writer = RingWriter(*ring);
            return true;
        }
    }
    arena.free(memory);
    peer.inbox->dismiss_ring();
    return false;
}

unsigned Context::read_queue_entries() noexcept {
    unsigned messages = 0;
    inbox_->shared_queue.empty([&](const QueueEntry& queue_entry) {
        try {
            if (read(queue_entry)) ++messages;
        } catch (const std::exception& error) {
            if (inbox_->state != Inbox::State::open) return;
            warn("sm: lost a peer's messages:");
            warn(error.what());
        }
    });
    return messages;
}

/// Returns whether it delivered a message. A context that is closing only lets senders know.
bool Context::read(const QueueEntry& queue_entry) {
    const QueueEntry::Header header = queue_entry.header;
    const bool is_open = inbox_->state == Inbox::State::open;
    Receiver& receiver = reader_state_.receiver;
    if (header.kind == QueueEntry::Kind::ring) {
        readers_.emplace_back(load<SharedAddress>(queue_entry.body.data()));
        return false;
    }
    if (header.kind == QueueEntry::Kind::copied && header.length <= QueueEntry::max_body) {
        if (is_open)
            receiver.on_message(header.source, header.tag,
                                {queue_entry.body.data(), header.length});
        return is_open;
    }
    auto [reference, sender] = load<QueuedReference>(queue_entry.body.data());
    if (header.kind != QueueEntry::Kind::referenced || reference.payload.offset % cache_line != 0)
        fail(Status::transport_failed, "its letter has been overwritten");
    Arena& arena = Arena::instance();
    auto& inbox = arena.object_at<Inbox>(sender);
    if (is_open) {
        const ByteView message =
            arena.view(reference.payload, reference.length).first(reference.length);
        reference.payload.offset -= cache_line;
        auto& receipt = arena.object_at<Receipt>(reference.payload);
        receiver.on_message(header.source, header.tag, message);
        receipt.store(true);
    }
    inbox.nudge(doorbell_);
    return is_open;
}

}  // namespace farside::btl::sm
