#include "osc_rdma/sync/mode_switch.hpp"

#include <algorithm>
#include <unordered_set>

#include "osc_rdma/peer/peer_traffic.hpp"

namespace farside::osc {
namespace {

constexpr std::size_t fan_out = 4;
constexpr std::chrono::milliseconds watch_interval{100};

}  // namespace

ModeSwitch::ModeSwitch(const PeerTable& peers, Dispatcher& dispatcher, bool by_node)
    : peers_(peers), dispatcher_(dispatcher), by_node_(by_node) {
    std::vector<int> firsts;
    std::unordered_set<std::uint64_t> nodes;
    for (int rank = 0; rank < peers.size(); ++rank) {
        const Identity& identity = peers.group().identity(rank);
        if (!by_node || nodes.insert(identity.node).second) firsts.push_back(rank);
        if (by_node ? peers.peek(rank).control != nullptr : rank == peers.self())
            neighbours_.push_back(rank);
    }
    node_ = &peers.peek(neighbours_.front()).control->global_lock;
    if (neighbours_.front() != peers.self()) {
        if (firsts.size() > 1) parent_ = neighbours_.front();
        return;
    }
    const std::size_t place = std::ranges::lower_bound(firsts, peers.self()) - firsts.begin();
    if (place != 0) parent_ = firsts[(place - 1) / fan_out];
    for (std::size_t child = place * fan_out + 1; child <= (place + 1) * fan_out; ++child) {
        if (child < firsts.size()) children_.push_back(firsts[child]);
    }
}

void ModeSwitch::request(Phase phase) {
    if (phase == requested_ || phase != node_->phase.load().unmarked()) return;
    if (parent_ != no_rank) return tell(parent_, Step::request, requested_ = phase);
    if (node_->is_switching.load() || node_->is_switching.exchange(true)) return;
    if (node_->phase.load() != phase) return node_->is_switching.store(false);
    requested_ = phase;
    failures_ = 0;
    take(Step::close);
}

void ModeSwitch::on_message(int peer, ByteView body) {
    const auto message = wire::take<Message>(body);
    if (message.step == Step::request) return request(message.phase);
    const bool is_answer = message.step < Step::close;
    if (message.step > Step::open_next || message.phase != node_->phase.load().unmarked() ||
        (is_answer ? unanswered_ == 0 : peer != parent_ || step_))
        wire::malformed("a step of the global lock");
    if (!is_answer) {
        failures_ = message.failures;
        return take(message.step);
    }
    --unanswered_;
    still_held_ |= message.step == Step::still_held;
    advance();
}

/// Takes a step on this node, and passes it down the tree.
void ModeSwitch::take(Step step) {
    const Phase phase = node_->phase.load().unmarked();
    for (const int child : children_) tell(child, step, phase);
    if (step == Step::open_next) {
        node_->phase.store(phase.next());
        return node_->is_switching.store(false);
    }
    if (step == Step::reopen) {
        for (const int rank : neighbours_) {
            Phase claim = phase;
            peers_.peek(rank).control->global_lock.claim.compare_exchange_strong(claim,
                                                                                 phase.marked());
        }
    }
    node_->phase.store(step == Step::close ? phase.marked() : phase);
    step_ = step;
    unanswered_ = children_.size();
    still_held_ = false;
    deadline_ = {};
    dispatcher_.engine().schedule(*this);
    advance();
}

/// Answers the current step, once this node and its children can.
void ModeSwitch::advance() {
    if (!step_) return;
    const Phase phase = node_->phase.load().unmarked();
    const bool closing = step_ == Step::close;
    const bool is_held = is_claimed(closing ? phase : phase.marked());
    if (is_held || unanswered_ != 0) {
        const Clock::time_point now = Clock::now();
        if (deadline_ == Clock::time_point()) deadline_ = now + patience_after(failures_);
        if (now >= next_watch_) {
            next_watch_ = now + watch_interval;
            watch();
        }
        if (unanswered_ != 0 || !closing || (now < deadline_ && !still_held_)) return;
    }
    step_.reset();
    const bool drained = !is_held && !still_held_;
    if (parent_ != no_rank) return tell(parent_, drained ? Step::drained : Step::still_held, phase);
    if (closing && !drained) ++failures_;
    take(!closing ? Step::close : drained ? Step::open_next : Step::reopen);
}

bool ModeSwitch::run_deferred() noexcept {
    try {
        if (!dispatcher_.errors.failed()) advance();
    } catch (...) {
        dispatcher_.fail_window();
    }
    return !step_ || dispatcher_.errors.failed();
}

bool ModeSwitch::is_claimed(Phase claim) const noexcept {
    return std::ranges::any_of(neighbours_, [&](int rank) {
        return peers_.peek(rank).control->global_lock.claim.load() == claim;
    });
}

void ModeSwitch::watch() {
    if (parent_ != no_rank) dispatcher_.watch(parent_);
    for (const int child : children_) dispatcher_.watch(child);
    for (const int rank : neighbours_) {
        if (peers_.peek(rank).control->global_lock.claim.load() != Phase()) dispatcher_.watch(rank);
    }
}

void ModeSwitch::tell(int rank, Step step, Phase phase) {
    dispatcher_.with(rank).channel.tell({.subject = wire::Subject::mode_switch},
                                        bytes_of(Message{phase, failures_, step, by_node_}));
}

}  // namespace farside::osc
