// Messages by way of the mailbox, for peers without a ring, and the step from one to the other.

#include "btl_sm/context.hpp"
#include "opal/log.hpp"

namespace farside::btl::sm {
namespace {

/// A peer earns a ring by getting this many of a run of the context's letters.
constexpr unsigned letters_for_a_ring = 16;
constexpr unsigned run_of_letters = letters_for_a_ring * Inbox::max_rings;

}  // namespace

Posted Context::send_letter(Endpoint& peer, Fragment& fragment) noexcept {
    if (fragment.length <= Letter::max_body) {
        if (!post(peer, Letter::Kind::copied, fragment.tag, {fragment.payload, fragment.length}))
            return stall(peer);
        fragment.recycle();
        wake(peer);
        return Posted::done;
    }
    if (peer.loans.count() == Loans::limit) collect_loans(peer);
    fragment.receipt.store(false, std::memory_order_relaxed);
    const LoanByLetter loan{{fragment.shared, fragment.length}, address_.inbox};
    if (peer.loans.count() == Loans::limit ||
        !post(peer, Letter::Kind::lent, fragment.tag, bytes_of(loan))) {
        return stall(peer);
    }
    fragment.lent_until = 0;
    return note_loan(peer, fragment);
}

bool Context::post(Endpoint& peer, Letter::Kind kind, std::uint8_t tag, ByteView body) noexcept {
    if (!peer.inbox->mailbox.post(peer.shelf, {name_, letters_sent_, kind, tag, 0}, body))
        return false;
    ++letters_sent_;
    ++peer.recent_letters;
    return true;
}

bool Context::keeps_busy(Endpoint& peer) const noexcept {
    if (letters_sent_ - peer.counting_since > run_of_letters) {
        peer.counting_since = letters_sent_;
        peer.recent_letters = 0;
    }
    return peer.recent_letters >= letters_for_a_ring;
}

/// Failure is no error: letters still get there.
bool Context::open_ring(Endpoint& peer) noexcept {
    peer.recent_letters = 0;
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
        if (post(peer, Letter::Kind::ring, 0, bytes_of(arena.address_of(ring)))) {
            peer.writer = RingWriter(*ring);
            return true;
        }
    }
    arena.free(memory);
    peer.inbox->dismiss_ring();
    return false;
}

unsigned Context::read_letters() noexcept {
    unsigned messages = 0;
    inbox_->mailbox.empty([&](const Letter& letter) {
        try {
            if (read(letter)) ++messages;
        } catch (const std::exception& error) {
            if (inbox_->state != Inbox::State::open) return;
            warn("sm: lost a peer's messages:");
            warn(error.what());
        }
    });
    return messages;
}

/// Returns whether it delivered a message. A context that is closing only lets lenders know.
bool Context::read(const Letter& letter) {
    const Letter::Heading heading = letter.heading;
    const bool is_open = inbox_->state == Inbox::State::open;
    Receiver& receiver = reception_.receiver;
    if (heading.kind == Letter::Kind::ring) {
        readers_.emplace_back(load<SharedAddress>(letter.body.data()));
        return false;
    }
    if (heading.kind == Letter::Kind::copied && heading.length <= Letter::max_body) {
        if (is_open)
            receiver.on_message(heading.source, heading.tag, {letter.body.data(), heading.length});
        return is_open;
    }
    auto [loan, lender] = load<LoanByLetter>(letter.body.data());
    if (heading.kind != Letter::Kind::lent || loan.payload.offset % cache_line != 0)
        fail(Status::transport_failed, "its letter has been overwritten");
    Arena& arena = Arena::instance();
    auto& inbox = arena.object_at<Inbox>(lender);
    if (is_open) {
        const ByteView message = arena.view(loan.payload, loan.length).first(loan.length);
        loan.payload.offset -= cache_line;
        auto& receipt = arena.object_at<Receipt>(loan.payload);
        receiver.on_message(heading.source, heading.tag, message);
        receipt.store(true);
    }
    inbox.nudge(doorbell_);
    return is_open;
}

}  // namespace farside::btl::sm
