// What a port does when a transport says `try_again` or fails, and the rest of progress.

#include <algorithm>

#include "mca/port/transfer.hpp"

namespace farside::btl {

namespace {

class Spill final : public Fragment {
public:
    explicit Spill(std::size_t size) : storage_(new std::byte[size]) {
        payload = storage_.get();
        capacity = size;
        spilled = true;
    }

private:
    std::unique_ptr<std::byte[]> storage_;
};

/// Completions may send more, so only a limit keeps progress() bounded.
constexpr unsigned most_restarts = 1024;

}  // namespace

Fragment& Port::spill(std::size_t size) { return *new Spill(size); }

void Port::send_with_care(Peer& peer, Fragment& fragment) noexcept {
    if (lost_a_peer_ && !peer.failure_) last_send_ = std::chrono::steady_clock::now();
    Completion* const completion = fragment.completion;
    if (fragment.spilled) {
        peer.first_spill_ ? peer.later_spills_.push(fragment) : void(peer.first_spill_ = &fragment);
        schedule(peer);
        untried_work_ = true;
    } else if (peer.first_message_) {
        peer.later_messages_.push(fragment);
    } else if (peer.failure_ || (completion && !reserve_sent())) {
        hold_back(peer, fragment, Posted::try_again);
        untried_work_ = true;
    } else if (const Posted posted = peer.context_->send(*peer.endpoint_, fragment);
               !accepted(posted)) {
        hold_back(peer, fragment, posted);
    } else if (posted == Posted::done && completion) {
        sent_.push_back(completion);
        more_to_do_ = untried_work_ = true;
    }
}

/// Without room to remember a completion, its message is sent from progress(), which needs none.
bool Port::reserve_sent() noexcept {
    try {
        if (sent_.size() == sent_.capacity()) sent_.reserve(2 * sent_.size() + 16);
        return true;
    } catch (const std::bad_alloc&) {
        return false;
    }
}

void Port::hold_back(Peer& peer, Fragment& fragment, Posted posted) noexcept {
    peer.first_message_ = &fragment;
    peer.direct_ = false;
    schedule(peer);
    if (posted == Posted::failed) abandon(peer, peer.context_->last_failure());
}

void Port::schedule(Peer& peer) noexcept {
    if (!std::exchange(peer.scheduled_, true)) scheduled_.push(peer);
    more_to_do_ = true;
}

void Port::abandon(Peer& peer, const Failure& failure) noexcept {
    if (peer.failure_) return;
    peer.failure_ = failure ? failure : Failure{Status::peer_failed, 0, "the peer was abandoned"};
    peer.max_inline_ = 0;
    schedule(peer);
    untried_work_ = true;
    if (peer.unfinished_transfers_ != 0) {
        for (const auto& [context, endpoint] : peer.transfer_ends_) context->recall(*endpoint);
    }
    if (std::exchange(lost_a_peer_, true)) return;
    // From now on every send is timed, for busy().
    last_send_ = std::chrono::steady_clock::now();
    for (auto& [name, other] : peers_) other.direct_ = false;
}

unsigned Port::progress_the_rest() noexcept {
    unsigned events = 0;
    for (const auto& rail : std::span(rails_).subspan(1)) events += rail->context().progress();

    untried_work_ = awaits_unsignalled_ = false;
    for (IntrusiveQueue<Peer> peers = scheduled_.take(); Peer* peer = peers.pop();) {
        peer->scheduled_ = false;
        if (peer->probe_) follow_probe(*peer);
        events += restart_messages(*peer);
        events += restart_spills(*peer);
        events += restart_transfers(*peer);
        if (peer->failure_ && !std::exchange(peer->failure_reported_, true)) {
            listener_.on_peer_failed(peer->name_, peer->failure_);
            ++events;
        }
        if (congested(*peer)) schedule(*peer);
    }
    events += run_completions();
    more_to_do_ = rails_.size() > 1 || !scheduled_.empty() || untried_work_;
    return events;
}

unsigned Port::restart_messages(Peer& peer) noexcept {
    unsigned count = 0;
    for (; peer.first_message_ && count < most_restarts; ++count) {
        Fragment& fragment = *peer.first_message_;
        Completion* const completion = fragment.completion;
        const Posted posted =
            peer.failure_ ? Posted::failed : peer.context_->send(*peer.endpoint_, fragment);
        if (posted == Posted::try_again) return count;
        if (posted == Posted::failed) {
            abandon(peer, peer.context_->last_failure());
            release(peer, fragment);
        } else if (lost_a_peer_) {
            last_send_ = std::chrono::steady_clock::now();
        }
        peer.first_message_ = peer.later_messages_.pop();
        if (completion && posted != Posted::in_flight) completion->complete(peer.failure_);
    }
    if (peer.first_message_) untried_work_ = true;
    peer.direct_ = !peer.first_message_ && !lost_a_peer_;
    return count;
}

/// After the real fragments, which may be what the spills are waiting for.
unsigned Port::restart_spills(Peer& peer) noexcept {
    if (peer.undecided_ && !peer.failure_) return 0;
    unsigned count = 0;
    for (; peer.first_spill_ && !peer.first_message_ && count < most_restarts; ++count) {
        Fragment& spill = *peer.first_spill_;
        Fragment* fragment = nullptr;
        try {
            if (!peer.failure_) fragment = allocate(peer, spill.length);
        } catch (const std::exception&) {
            abandon(peer, {Status::no_memory, 0, "there is no memory for messages to it"});
        }
        if (!fragment && !peer.failure_) {
            awaits_unsignalled_ = true;
            return count;
        }
        peer.first_spill_ = peer.later_spills_.pop();
        if (fragment) {
            std::copy_n(spill.payload, spill.length, fragment->payload);
            fragment->length = spill.length;
            fragment->tag = spill.tag;
            fragment->completion = spill.completion;
            send(peer, *fragment);
        } else if (spill.completion) {
            spill.completion->complete(peer.failure_);
        }
        spill.release();
    }
    if (count == most_restarts) untried_work_ = true;
    return count;
}

unsigned Port::restart_transfers(Peer& peer) noexcept {
    if (peer.transfers_.empty()) return 0;
    unsigned count = 0;
    begin_batch();
    for (; Transfer* transfer = peer.transfers_.front(); ++count) {
        const bool may_leave = transfer->advance();
        transfer->report_free_source();
        if (!may_leave) break;
        peer.transfers_.pop();
        transfer->leave_backlog();
    }
    end_batch();
    return count;
}

unsigned Port::run_completions() noexcept {
    // What these callbacks post completes in a later progress().
    const std::size_t sends = sent_.size();
    auto count = static_cast<unsigned>(sends);
    for (IntrusiveQueue<Transfer> transfers = finished_.take();
         Transfer* transfer = transfers.pop();) {
        transfer->conclude();
        ++count;
    }
    for (std::size_t index = 0; index < sends; ++index) sent_[index]->complete({});
    sent_.erase(sent_.begin(), sent_.begin() + static_cast<std::ptrdiff_t>(sends));
    if (!finished_.empty() || !sent_.empty()) untried_work_ = true;
    return count;
}

bool Port::busy() const noexcept {
    if (untried_work_ || !scheduled_.empty() || !finished_.empty()) return true;
    if (lost_a_peer_) {
        const auto transferring = [](const auto& entry) {
            return !entry.second.failure_ && entry.second.unfinished_transfers_ > 0;
        };
        if (std::any_of(peers_.begin(), peers_.end(), transferring)) return true;
        if (std::chrono::steady_clock::now() - last_send_ > patience_after_failure) return false;
    }
    return std::any_of(rails_.begin(), rails_.end(),
                       [](const auto& rail) { return rail->context().busy(); });
}

Sleep Port::prepare_to_sleep() noexcept {
    end_batch();
    if (untried_work_ || !finished_.empty()) return Sleep::not_now;
    Sleep sleep = awaits_unsignalled_ ? Sleep::briefly : Sleep::until_woken;
    for (const auto& rail : rails_) {
        rail->cache().drop_stale();
        const Sleep answer = rail->context().prepare_to_sleep();
        if (answer == Sleep::not_now) return answer;
        if (answer == Sleep::briefly) sleep = answer;
    }
    return sleep;
}

}  // namespace farside::btl
