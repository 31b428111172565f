#include "osc_rdma/sync/epochs.hpp"

namespace farside::osc {

[[gnu::noinline, gnu::flatten]] bool Epochs::touch(int rank) {
    if (access_ == Access::start && standings_[rank].in_access_group) {
        await_post(rank);
    } else if (access_ != Access::fence && all_ <= Hold::acquiring) {
        return false;
    }
    board_.check_health();
    if (members_.is_open(rank)) return true;
    touched_.push_back(rank);
    members_.open(rank);
    return true;
}

void Epochs::excuse_operation(int rank) const {
    if (members_.tolerates(Slip::serious, "no access epoch is open on its target")) return;
    if (access_ == Access::start)
        fail(Status::wrong_epoch, "rank ", rank, " is not in the group given to MPI_Win_start.");
    fail(Status::wrong_epoch, "no access epoch is open on rank ", rank,
         ". Open one with MPI_Win_fence, MPI_Win_start, MPI_Win_lock or MPI_Win_lock_all.");
}

void Epochs::close_touched() noexcept {
    for (const int rank : touched_) members_.close(rank);
    touched_.clear();
}

Call Epochs::closer() const noexcept {
    constexpr std::array closers{Call::fence, Call::fence, Call::complete, Call::unlock,
                                 Call::unlock_all};
    return closers[static_cast<std::size_t>(access_)];
}

[[gnu::noinline]] void Epochs::interrupt_access(const char* call) {
    if (access_ != Access::fence ||
        !members_.tolerates(Slip::serious, "no fence has completed the operations before it"))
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

/// A dissemination barrier: ceil(log2(n)) rounds of one signal each.
void Epochs::barrier() {
    const std::int64_t ranks = members_.size();
    const std::uint64_t number = ++barriers_;
    for (std::uint8_t round = 0; (std::int64_t{1} << round) < ranks; ++round) {
        const std::int64_t distance = std::int64_t{1} << round;
        signal(static_cast<int>((members_.self() + distance) % ranks), wire::barrier, round);
        const SharedCount& signals = own_control().barrier[round];
        board_.wait_for(
            static_cast<int>((members_.self() - distance + ranks) % ranks),
            [&] { return signals.load(std::memory_order_acquire) >= number; }, Cause::barrier);
    }
}

/// The rank sees the signal only after all the active messages that went to it before.
void Epochs::signal(int rank, wire::Flag what, std::uint8_t round) {
    const Conversation* conversation = board_.find(rank);
    const bool behind_messages = conversation && conversation->origin.dirty();
    if (ControlBlock* control = members_.control(rank); control && !behind_messages) {
        (what == wire::barrier ? control->barrier[round] : control->completes).fetch_add(1);
        return;
    }
    board_.with(rank).origin.send(behind_messages ? what | wire::confirm : what, round);
}

void Epochs::quiesce() {
    flusher_.complete_all(Completeness::remote);
    barrier();
}

void Epochs::close() {
    board_.check_health();
    if (is_open() && !members_.tolerates(Slip::serious, "an epoch is still open")) {
        if (in_access()) refuse_in_access("MPI_Win_free");
        require_no_exposure("MPI_Win_free");
    }
    // Other ranks may be waiting for these locks.
    if (access_ == Access::lock_all) unlock_all();
    for (int rank = 0; access_ == Access::locks && rank < members_.size(); ++rank) {
        if (standings_[rank].hold != Hold::none) unlock(rank);
    }
    quiesce();
    board_.set_in_use(false);
}

}  // namespace farside::osc
