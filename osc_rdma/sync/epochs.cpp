#include "osc_rdma/sync/epochs.hpp"

namespace farside::osc {

[[gnu::noinline, gnu::flatten]] bool Epochs::touch(int rank) {
    if (access_ == Access::start && peers_.peek(rank).in_access_group) {
        await_post(peers_.peek(rank));
    } else if (access_ != Access::fence && all_ <= Hold::acquiring) {
        return false;
    }
    dispatcher_.errors.check();
    WindowPeer& peer = peers_[rank];
    if (!peer.is_open()) touched_.emplace_back(&peer)->open();
    return true;
}

void Epochs::tolerate_operation(int rank) const {
    if (peers_.tolerates(Slip::serious, "no access epoch is open on its target")) return;
    if (access_ == Access::start)
        fail(Status::wrong_epoch, "rank ", rank, " is not in the group given to MPI_Win_start.");
    fail(Status::wrong_epoch, "no access epoch is open on rank ", rank,
         ". Open one with MPI_Win_fence, MPI_Win_start, MPI_Win_lock or MPI_Win_lock_all.");
}

void Epochs::close_touched() noexcept {
    for (WindowPeer* peer : touched_) peer->close();
    touched_.clear();
}

Call Epochs::closer() const noexcept {
    constexpr std::array closers{Call::fence, Call::fence, Call::complete, Call::unlock,
                                 Call::unlock_all};
    return closers[static_cast<std::size_t>(access_)];
}

[[gnu::noinline]] void Epochs::interrupt_access(const char* call) {
    if (access_ != Access::fence ||
        !peers_.tolerates(Slip::serious, "no fence has completed the operations before it"))
        refuse_in_access(call);
    flusher_.complete_all(Completeness::remote);
    close_touched();
}

[[gnu::noinline]] void Epochs::refuse_in_access(const char* call) const {
    fail(Status::wrong_epoch, call, " is not allowed inside this access epoch. Call ",
         name_of(closer()), " first.");
}

void Epochs::require_no_exposure(const char* call) const {
    if (exposed_)
        fail(Status::wrong_epoch, call,
             " is not allowed after MPI_Win_post. Call MPI_Win_wait first.");
}

/// A dissemination barrier: ceil(log2(n)) rounds of one signal each. Operations on the next
/// rank may be unconfirmed, since the first signal goes there behind them.
void Epochs::barrier() {
    const std::int64_t ranks = peers_.size();
    const std::uint64_t number = ++barriers_;
    for (std::uint8_t round = 0; (std::int64_t{1} << round) < ranks; ++round) {
        const std::int64_t distance = std::int64_t{1} << round;
        signal(static_cast<int>((peers_.self() + distance) % ranks), wire::barrier, round);
        const SharedCount& signals = own_control().barrier[round];
        dispatcher_.wait_for(
            static_cast<int>((peers_.self() - distance + ranks) % ranks),
            [&] { return signals.load(std::memory_order_acquire) >= number; }, Cause::barrier);
        if (round == 0) flusher_.complete_all(Completeness::remote);
    }
}

/// The rank sees the signal only after all the active messages that went to it before.
void Epochs::signal(int rank, wire::Flag what, std::uint8_t round) {
    const PeerTraffic* traffic = dispatcher_.find(rank);
    const bool behind_messages = traffic && traffic->origin.dirty();
    if (ControlBlock* control = peers_.peek(rank).control; control && !behind_messages) {
        (what == wire::barrier ? control->barrier[round] : control->completes).fetch_add(1);
        return;
    }
    dispatcher_.with(rank).origin.send(behind_messages ? what | wire::confirm : what, round);
}

void Epochs::quiesce() {
    const bool only_next = flusher_.has_none_but((peers_.self() + 1) % peers_.size());
    flusher_.complete_all(only_next && peers_.size() > 1 ? Completeness::before_signal
                                                         : Completeness::remote);
    barrier();
}

void Epochs::close() {
    dispatcher_.errors.check();
    if (is_open() && !peers_.tolerates(Slip::serious, "an epoch is still open")) {
        if (in_access()) refuse_in_access("MPI_Win_free");
        require_no_exposure("MPI_Win_free");
    }
    // Other ranks may be waiting for these locks.
    if (access_ == Access::lock_all) unlock_all();
    for (const WindowPeer& peer : peers_.records()) {
        if (peer.hold != Hold::none) unlock(peer.rank);
    }
    quiesce();
    dispatcher_.in_use = false;
}

EpochState Epochs::state() const {
    EpochState state{barriers_, latest_, {}, {}};
    const auto add_lock = [&](int rank, Hold hold, LockKind kind, EpochState::Opening opening) {
        if (hold == Hold::acquiring || hold == Hold::locked)
            state.locks.push_back({rank, kind, hold == Hold::locked, opening});
    };
    add_lock(no_rank, all_, LockKind::shared, latest_);
    for (const WindowPeer& peer : peers_.records()) {
        add_lock(peer.rank, peer.hold, peer.grant.kind, {Call::lock, peer.locked_at});
        if (has_posted(peer)) state.posted.push_back(peer.rank);
    }
    return state;
}

}  // namespace farside::osc
