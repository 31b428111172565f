// Sending: a short message is copied into the peer's ring, a long one is lent in its fragment.

#include "btl_sm/context.hpp"

namespace farside::btl::sm {

btl::Fragment* Context::allocate(std::size_t size) {
    if (size > device_->capabilities.max_message) {
        fail(Status::bad_argument, "a message of ", size, " bytes exceeds btl_sm_max_message");
    }
    // Loans come back only on demand, which keeps the peers' credit lines in their own caches.
    if (!has_free_fragment()) [[unlikely]] {
        for (Endpoint* peer : watched_) collect_loans(*peer);
    }
    Fragment* fragment = pool_.get();
    if (!fragment) [[unlikely]] {
        starved_ = true;
        expect_news();
        return nullptr;
    }
    fragment->completion = nullptr;
    return fragment;
}

void Context::release(btl::Fragment& fragment) noexcept { pool_.put(fragment); }

Posted Context::send(btl::Endpoint& endpoint, btl::Fragment& fragment) noexcept {
    auto& peer = static_cast<Endpoint&>(endpoint);
    if (!check_peer(peer)) [[unlikely]]
        return refuse(peer.failure);
    if (fragment.length > fragment.capacity) [[unlikely]]
        return refuse({Status::bad_argument, 0, "the message is longer than its fragment"});
    if (!peer.announced) [[unlikely]] {
        const Posted opened = open_ring(peer);
        if (opened == Posted::try_again) return stall(peer);
        if (opened == Posted::failed) return opened;
    }

    const ByteView message(fragment.payload, fragment.length);
    if (!peer.writer.can_copy(message)) return lend(peer, static_cast<Fragment&>(fragment));
    if (!peer.writer.has_room(message.size())) [[unlikely]]
        return stall(peer);
    peer.writer.write(SlotKind::copied, fragment.tag, message);
    pool_.put(fragment);
    if (peer.segments_named == 0) [[unlikely]]
        await_consumption(peer, address_.inbox);
    if (!peer.inbox->wake(doorbell_)) [[unlikely]]
        give_up_on(peer, peer_gone);
    return Posted::done;
}

Posted Context::lend(Endpoint& peer, Fragment& fragment) noexcept {
    if (peer.loans.count() == Loans::limit) collect_loans(peer);
    if (peer.loans.count() == Loans::limit || !peer.writer.has_room(sizeof(Loan))) {
        return stall(peer);
    }
    const Loan loan{fragment.shared, fragment.length};
    peer.writer.write(SlotKind::lent, fragment.tag, bytes_of(loan));
    fragment.lent_until = peer.writer.position();
    peer.loans.push(fragment);
    watch(peer);

    const Posted posted = fragment.completion ? Posted::in_flight : Posted::done;
    const bool is_mapped = (peer.segments_named >> segment_index(loan.payload.segment)) & 1U;
    if (fragment.completion || !is_mapped) await_consumption(peer, loan.payload);
    if (!peer.inbox->wake(doorbell_)) give_up_on(peer, peer_gone);
    return posted;
}

/// Whether posts to the peer can still work.
bool Context::check_peer(Endpoint& peer) noexcept {
    if (!peer.failure && peer.inbox->state != Inbox::State::open) [[unlikely]]
        give_up_on(peer, peer_gone);
    return !peer.failure;
}

Posted Context::open_ring(Endpoint& peer) noexcept {
    Arena& arena = Arena::instance();
    if (!peer.writer.ring()) {
        try {
            auto* ring = new (arena.allocate(sizeof(Ring))) Ring;
            ring->source = name_;
            ring->source_inbox = address_.inbox;
            peer.writer = RingWriter(*ring);
        } catch (const std::exception&) {
            return refuse({Status::no_memory, 0,
                           "no shared memory is left for a message ring: make room in /dev/shm, or "
                           "set btl_sm_backing_directory"});
        }
    }
    peer.announced = peer.inbox->announce(arena.address_of(peer.writer.ring()));
    return peer.announced ? Posted::done : Posted::try_again;
}

Posted Context::stall(Endpoint& peer) noexcept {
    if (!peer.stalled) {
        peer.stalled = true;
        peer.stalled_at = peer.writer.consumed();
        watch(peer);
        expect_news();
        // Nobody will signal that the peer's inbox has room, so a sleeper must start polling.
        if (!peer.announced) inbox_->wake(doorbell_);
    }
    return Posted::try_again;
}

/// Keeps the context busy until the peer has read the last slot, which names that segment.
void Context::await_consumption(Endpoint& peer, const SharedAddress& named) noexcept {
    peer.segments_named |= std::uint64_t{1} << segment_index(named.segment);
    peer.awaited = peer.writer.position();
    watch(peer);
    expect_news();
}

void Context::collect_loans(Endpoint& peer) noexcept {
    if (!peer.announced) return;
    const std::uint64_t consumed = peer.writer.refresh();
    while (Fragment* fragment = peer.loans.pop(consumed)) end_loan(*fragment, {});
}

void Context::end_loan(Fragment& fragment, const Failure& outcome) noexcept {
    if (fragment.completion) {
        fragment.outcome = outcome;
        completed_.push(fragment);
    } else {
        pool_.put(fragment);
    }
}

/// Only for a peer that will read nothing more.
void Context::give_up_on(Endpoint& peer, const Failure& failure) noexcept {
    peer.failure = failure;
    peer.stalled = false;
    collect_loans(peer);
    while (Fragment* fragment = peer.loans.pop(UINT64_MAX)) end_loan(*fragment, failure);
    watch(peer);
    expect_news();
}

}  // namespace farside::btl::sm
