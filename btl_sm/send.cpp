// Sending: a short message is copied into the peer's ring, a long one stays in its fragment.

#include "btl_sm/context.hpp"

namespace farside::btl::sm {

btl::Fragment* Context::allocate(std::size_t size) {
    if (size > device_->capabilities.max_message) {
        fail(Status::bad_argument, "a message of ", size, " bytes exceeds btl_sm_max_message");
    }
    FreeList<Fragment>& pool = size <= Ring::max_body ? short_pool_ : long_pool_;
    // Fragments come back only on demand, which keeps the peers' credit lines in their own caches.
    if (!has_free_fragment(pool)) [[unlikely]] {
        for (Endpoint* peer : watched_) collect_unread(*peer);
    }
    Fragment* fragment = pool.get();
    if (!fragment) [[unlikely]] {
        starved_ = &pool;
        expect_news();
        return nullptr;
    }
    fragment->completion = nullptr;
    if (&pool == &long_pool_ && streaming_copy_.wants_next()) {
        try {
            fragment->staging_buffer = staging_buffers_.get();
        } catch (const std::exception&) {
            return fragment;  // a staging buffer is only for speed
        }
        if (fragment->staging_buffer) fragment->payload = fragment->staging_buffer->memory;
    }
    return fragment;
}

void Context::release(btl::Fragment& given) noexcept {
    auto& fragment = static_cast<Fragment&>(given);
    if (fragment.staging_buffer) leave_staging_buffer(fragment);
    fragment.recycle();
}

void Context::leave_staging_buffer(Fragment& fragment) noexcept {
    staging_buffers_.put(*std::exchange(fragment.staging_buffer, nullptr));
    fragment.payload = fragment.home();
}

Posted Context::send(btl::Endpoint& endpoint, btl::Fragment& given) noexcept {
    auto& peer = static_cast<Endpoint&>(endpoint);
    auto& fragment = static_cast<Fragment&>(given);
    if (!check_peer(peer)) [[unlikely]]
        return refuse(peer.failure);
    if (fragment.length > fragment.capacity) [[unlikely]]
        return refuse({Status::bad_argument, 0, "the message is longer than its fragment"});
    if (fragment.staging_buffer) {
        streaming_copy_.write(fragment.home(), {fragment.payload, fragment.length});
        leave_staging_buffer(fragment);
    }
    if (!peer.has_ring() && !(keeps_busy(peer) && open_ring(peer))) [[unlikely]]
        return send_queue_entry(peer, fragment);

    const ByteView message(fragment.payload, fragment.length);
    if (!peer.writer.can_copy(message)) return send_by_reference(peer, fragment);
    if (!peer.writer.has_room(message.size())) [[unlikely]]
        return stall(peer);
    peer.writer.write(SlotKind::copied, fragment.tag, message);
    fragment.recycle();
    if (peer.awaited == 0) [[unlikely]]
        await_consumption(peer);
    wake(peer);
    return Posted::done;
}

Posted Context::send_by_reference(Endpoint& peer, Fragment& fragment) noexcept {
    if (peer.unread.count() == UnreadFragments::limit) collect_unread(peer);
    if (peer.unread.count() == UnreadFragments::limit ||
        !peer.writer.has_room(sizeof(FragmentReference))) {
        return stall(peer);
    }
    peer.writer.write(SlotKind::referenced, fragment.tag,
                      bytes_of(FragmentReference{fragment.shared, fragment.length}));
    fragment.referenced_until = peer.writer.position();
    if (peer.awaited == 0) await_consumption(peer);
    return note_reference(peer, fragment);
}

Posted Context::note_reference(Endpoint& peer, Fragment& fragment) noexcept {
    peer.unread.push(fragment);
    watch(peer);
    const Posted posted = fragment.completion ? Posted::in_flight : Posted::done;
    const std::uint64_t segment = std::uint64_t{1} << segment_index(fragment.shared.segment);
    if (fragment.completion || (peer.segments_named & segment) == 0) {
        peer.segments_named |= segment;
        fragment.awaited = !peer.has_ring();
        if (fragment.awaited) ++peer.awaited_queue_entries;
        await_consumption(peer);
    }
    wake(peer);
    return posted;
}

/// Whether posts to the peer can still work.
bool Context::check_peer(Endpoint& peer) noexcept {
    if (!peer.failure && peer.inbox->state != Inbox::State::open) [[unlikely]]
        give_up_on(peer, peer_gone);
    return !peer.failure;
}

void Context::wake(Endpoint& peer) noexcept {
    if (!peer.inbox->wake(doorbell_)) [[unlikely]]
        give_up_on(peer, peer_gone);
}

Posted Context::stall(Endpoint& peer) noexcept {
    if (!peer.stalled) {
        peer.stalled = true;
        peer.stalled_at = peer.writer.consumed();
        peer.stalled_unread = peer.unread.count();
        watch(peer);
        expect_news();
        // Nobody will signal that the peer's shared queue has room, so a sleeper must start
        // polling.
        if (!peer.has_ring()) inbox_->wake(doorbell_);
    }
    return Posted::try_again;
}

/// Keeps the context busy until the peer has read all that is in its ring.
void Context::await_consumption(Endpoint& peer) noexcept {
    peer.awaited = peer.writer.position();
    watch(peer);
    expect_news();
}

void Context::collect_unread(Endpoint& peer) noexcept {
    const std::uint64_t consumed = peer.has_ring() ? peer.writer.refresh() : 0;
    while (peer.unread.is_due(consumed)) end_reference(peer, {});
}

/// Of the oldest.
void Context::end_reference(Endpoint& peer, const Failure& outcome) noexcept {
    Fragment& fragment = *peer.unread.pop();
    if (std::exchange(fragment.awaited, false)) --peer.awaited_queue_entries;
    if (fragment.completion) {
        fragment.outcome = outcome;
        completed_.push(fragment);
    } else {
        fragment.recycle();
    }
}

/// Only for a peer that will read nothing more.
void Context::give_up_on(Endpoint& peer, const Failure& failure) noexcept {
    peer.failure = failure;
    peer.stalled = false;
    collect_unread(peer);
    while (peer.unread.count() != 0) end_reference(peer, failure);
    watch(peer);
    expect_news();
}

}  // namespace farside::btl::sm
