// Polling, and sleeping instead of polling.

#include <algorithm>

#include "btl_sm/context.hpp"

namespace farside::btl::sm {
namespace {

/// A peer that is killed leaves no trace in memory, so a long wait takes a few system calls.
constexpr unsigned polls_between_probes = 1U << 14U;

}  // namespace

unsigned Context::progress() noexcept {
    unsigned events = inbox_->shared_queue.has_queue_entries() ? read_queue_entries() : 0;
    for (auto reader = readers_.begin(); reader != readers_.end();) {
        if (reader->has_slot()) events += reader->drain(reader_state_);
        if (reader->is_finished()) inbox_->dismiss_ring();
        reader = reader->is_finished() ? readers_.erase(reader) : reader + 1;
    }
    return attentive_ ? events + attend() : events;
}

/// Follows up on what this context has sent.
unsigned Context::attend() noexcept {
    if (++attentive_polls_ % polls_between_probes == 0) look_for_dead_peers();
    attentive_ = false;
    unsigned events = 0;
    // By index: callbacks may add to the list.
    for (std::size_t index = 0; index < watched_.size();) {
        Endpoint& peer = *watched_[index];
        events += attend(peer);
        const bool needs_attention = peer.is_waiting() || (peer.failure && !peer.failure_reported);
        attentive_ = attentive_ || needs_attention;
        peer.watched = needs_attention || peer.unread.count() != 0;
        if (peer.watched) {
            ++index;
        } else {
            watched_[index] = watched_.back();
            watched_.pop_back();
        }
    }
    for (std::size_t budget = short_pool_.capacity() + long_pool_.capacity();
         budget != 0 && !completed_.empty(); --budget) {
        Fragment& fragment = *completed_.pop();
        const Failure outcome = fragment.outcome;
        Completion& completion = *fragment.completion;
        fragment.recycle();
        completion.complete(outcome);
        ++events;
    }
    if (is_fed()) starved_ = nullptr;
    attentive_ = attentive_ || starved_ || !completed_.empty();
    return events;
}

unsigned Context::attend(Endpoint& peer) noexcept {
    if (!peer.failure) {
        // Read before the credit, so that what a peer consumed before leaving counts.
        const bool has_left = peer.has_left();
        collect_unread(peer);
        if (peer.can_resume()) peer.stalled = false;
        if (has_left && (peer.is_waiting() || peer.unread.count() != 0))
            give_up_on(peer, peer_gone);
    }
    unsigned events = 0;
    if (peer.pending_copy) {
        const bool is_settled = peer.writer.ring()->joint_copy.is_settled();
        if (is_settled || peer.failure) {
            const Endpoint::PendingCopy copy = *peer.pending_copy;
            peer.pending_copy.reset();
            copy.done->complete(is_settled ? conclude(peer, copy) : peer.failure);
            ++events;
        }
    }
    if (peer.failure && !std::exchange(peer.failure_reported, true)) {
        reader_state_.receiver.on_failure(peer, peer.failure);
        ++events;
    }
    return events;
}

void Context::look_for_dead_peers() noexcept {
    for (Endpoint* peer : watched_) {
        if (peer->failure || !(peer->is_waiting() || starved_)) continue;
        if (Doorbell::exists(peer->address.doorbell)) continue;
        collect_unread(*peer);
        if (peer->is_waiting() || peer->unread.count() != 0) give_up_on(*peer, peer_gone);
    }
}

bool Context::busy() const noexcept {
    if (!attentive_) return false;
    return !completed_.empty() || std::any_of(watched_.begin(), watched_.end(),
                                              [](const Endpoint* peer) { return peer->is_busy(); });
}

Sleep Context::prepare_to_sleep() noexcept {
    const auto has_work = [this] {
        return inbox_->shared_queue.has_queue_entries() || (attentive_ && has_news()) ||
               std::any_of(readers_.begin(), readers_.end(),
                           [](const RingReader& reader) { return reader.has_slot(); });
    };
    doorbell_.silence();
    if (has_work()) return Sleep::not_now;  // without making senders ring
    inbox_->awaits_credit = attentive_;
    inbox_->sleeping = true;
    if (has_work()) return Sleep::not_now;

    const bool waits_for_shared_queue =
        std::any_of(watched_.begin(), watched_.end(),
                    [](const Endpoint* peer) { return peer->stalled && !peer->has_ring(); });
    if (attentive_) look_for_dead_peers();
    return waits_for_shared_queue ? Sleep::briefly : Sleep::until_woken;
}

void Context::watch(Endpoint& peer) noexcept {
    if (!std::exchange(peer.watched, true)) watched_.push_back(&peer);
}

/// Starts waiting for peers. Another thread may be asleep on our behalf already, and must not miss
/// what they did before they could know of the wait.
void Context::expect_news() noexcept {
    attentive_ = true;
    if (!inbox_->awaits_credit) inbox_->awaits_credit = true;
    if (inbox_->sleeping && has_news()) inbox_->wake(doorbell_);
}

/// Whether attend() would get anywhere.
bool Context::has_news() const noexcept {
    return !completed_.empty() || is_fed() ||
           std::any_of(watched_.begin(), watched_.end(),
                       [this](const Endpoint* peer) { return has_news(*peer); });
}

bool Context::has_news(const Endpoint& peer) const noexcept {
    if (peer.failure) return !peer.failure_reported;
    if (!peer.is_waiting() && !(starved_ && peer.unread.count() != 0)) return false;
    if (peer.has_left() || peer.can_resume() || peer.unread.is_due(0)) return true;
    if (!peer.has_ring()) return false;
    const Ring& ring = *peer.writer.ring();
    return peer.unread.is_due(ring.consumed) ||
           (peer.pending_copy && ring.joint_copy.is_settled()) ||
           (peer.writer.consumed() < peer.awaited && ring.consumed >= peer.awaited);
}

}  // namespace farside::btl::sm
