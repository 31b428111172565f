// Locks and flushes. A lock that can be mapped is taken at once. Any other is requested with the
// epoch's first message and released with its last, so that a short epoch is one round trip.

#include "osc_rdma/sync/epochs.hpp"

namespace farside::osc {

void Epochs::acquire(int rank, LockKind kind) {
    board_.check_health();
    ControlBlock* control = members_.control(rank);
    const auto at_once = control ? control->lock.try_acquire(kind) : std::nullopt;
    const WindowLock::Phase phase = at_once ? at_once->phase : queue_for_lock(rank, kind).phase;
    Standing& standing = standings_[rank];
    standing.hold = Hold::locked;
    standing.kind = kind;
    standing.phase = phase;
}

[[gnu::noinline]] WindowLock::Grant Epochs::queue_for_lock(int rank, LockKind kind) {
    standings_[rank].kind = kind;
    if (ControlBlock* control = members_.control(rank)) {
        // In the queue, the lock and what it guards would change cores at every turn.
        if (!board_.engine().oversubscribed()) {
            if (const auto grant =
                    retry_at_leisure([&] { return control->lock.try_acquire(kind); }))
                return *grant;
        }
        WindowLock::Claim claim(control->lock, kind);
        standings_[rank].hold = Hold::acquiring;
        board_.wait_for(
            rank, [&] { return claim.granted(); }, Cause::lock);
        return claim.grant();
    }
    Conversation& conversation = board_.with(rank);
    conversation.origin.request_lock(kind);
    flusher_.note(conversation);
    return {kind, 0};
}

[[gnu::noinline]] void Epochs::await_other_threads_lock(int rank) {
    board_.wait_for(
        rank, [&] { return standings_[rank].hold != Hold::acquiring; }, Cause::lock);
}

/// Where threads run at once, a lock that is only requested would hold up the others' flushes, and
/// could be granted after one that another thread asks for later. So there it is waited for.
[[gnu::noinline]] void Epochs::order_request(int rank) {
    if (!board_.engine().config().thread_multiple)
        return board_.engine().note_lazy_lock(*this, rank);
    Conversation& conversation = board_.with(rank);
    standings_[rank].hold = Hold::acquiring;
    conversation.awaits_lock = true;
    conversation.origin.pass_gate();
    conversation.awaits_lock = false;
    standings_[rank].hold = Hold::locked;
}

void Epochs::secure_lock(int rank) {
    if (standings_[rank].hold != Hold::none && !board_.failed())
        board_.with(rank).origin.pass_gate();
}

/// For a lock that isn't mapped. Must be followed by remote completion, and then by
/// finish_release().
[[gnu::noinline]] void Epochs::begin_release(int rank) {
    if (standings_[rank].hold != Hold::locked) return;
    Conversation& conversation = board_.with(rank);
    conversation.origin.finish_deferred();
    conversation.rdma.wait_for_all();
    // With all else confirmed there is nothing to wait for, provided that the message is sure to
    // leave.
    const bool settled = !conversation.origin.dirty() && board_.engine().settings().progress_thread;
    conversation.origin.send(settled ? wire::unlock : wire::unlock | wire::confirm);
    flusher_.note(conversation);
}

[[gnu::always_inline]] inline void Epochs::finish_release(int rank) noexcept {
    Standing& standing = standings_[rank];
    if (ControlBlock* control = members_.control(rank); control && standing.hold == Hold::locked) {
        control->lock.release({standing.kind, standing.phase});
    } else {
        memory_fence(std::memory_order_seq_cst);
    }
    standing.hold = Hold::none;
    members_.close(rank);
}

std::optional<Epochs::Lock> Epochs::lock_on(int rank) const {
    const Standing& standing = standings_[rank];
    if (standing.hold == Hold::none || standing.hold == Hold::unchecked) return std::nullopt;
    const bool is_first = access_ == Access::lock_all || rank == latest_.rank;
    return Lock{standing.kind, standing.hold == Hold::acquiring,
                is_first ? latest_ : Opening{further_locks_.at(rank), Call::lock}};
}

[[gnu::noinline]] void Epochs::note_further_lock(int rank, CallSite site) {
    (rank == latest_.rank ? latest_.site : further_locks_[rank]) = site;
}

void Epochs::lock(LockKind kind, int rank, Assertions assertions, CallSite site) {
    members_.check(rank);
    if (!assertions.no_check) board_.engine().secure_lazy_lock();
    if (access_ != Access::locks) require_no_access("MPI_Win_lock");
    if (standings_[rank].hold != Hold::none)
        fail(Status::wrong_epoch, "rank ", rank, " is already locked. Call MPI_Win_unlock first.");
    locks_held_ == 0 ? void(latest_ = {site, Call::lock, rank}) : note_further_lock(rank, site);
    set_access(Access::locks);
    ++locks_held_;
    if (assertions.no_check) {
        standings_[rank].hold = Hold::unchecked;
    } else {
        acquire(rank, kind);
        if (!members_.control(rank)) order_request(rank);
    }
    members_.open(rank);
}

void Epochs::unlock(int rank) {
    members_.check(rank);
    if (access_ != Access::locks || standings_[rank].hold <= Hold::acquiring) {
        fail(Status::wrong_epoch, "MPI_Win_unlock needs MPI_Win_lock on rank ", rank, " first.");
    }
    Conversation* conversation = board_.find(rank);
    if (!members_.control(rank)) begin_release(rank);
    if (conversation && conversation->listed)
        flusher_.complete(*conversation, Completeness::remote);
    if (conversation) board_.check_health();
    finish_release(rank);
    if (--locks_held_ == 0) set_access(Access::none);
    if (conversation) conversation->raise_error();
}

void Epochs::lock_all(Assertions assertions, CallSite site) {
    if (!assertions.no_check) board_.engine().secure_lazy_lock();
    require_no_access("MPI_Win_lock_all");
    unchecked_ = assertions.no_check;
    set_access(Access::lock_all);
    latest_ = {site, Call::lock_all};
    // The program's own loads and stores can't wait for a lock.
    if (members_.flavor() != Flavor::shared) return open(members_.self());
    for (int rank = 0; rank < members_.size(); ++rank) open(rank);
}

void Epochs::unlock_all() {
    if (access_ != Access::lock_all)
        fail(Status::wrong_epoch, "MPI_Win_unlock_all needs MPI_Win_lock_all first.");
    for (const int rank : touched_) {
        if (!members_.control(rank)) begin_release(rank);
    }
    flusher_.complete_all(Completeness::remote);
    for (const int rank : touched_) finish_release(rank);
    touched_.clear();
    set_access(Access::none);
    flusher_.raise_errors();
}

void Epochs::flush(int rank, Completeness level) {
    members_.check(rank);
    if (access_ != Access::lock_all &&
        (access_ != Access::locks || standings_[rank].hold == Hold::none)) {
        fail(Status::wrong_epoch, "a flush needs MPI_Win_lock on rank ", rank,
             ", or MPI_Win_lock_all, first.");
    }
    Conversation* conversation = board_.find(rank);
    if (!conversation) return board_.check_health();
    conversation->completes_locally = false;
    flusher_.complete(*conversation, level);
    conversation->raise_error();
}

void Epochs::flush_all(Completeness level) {
    if (!passive())
        fail(Status::wrong_epoch, "a flush needs MPI_Win_lock or MPI_Win_lock_all first.");
    flusher_.note_flush();
    flusher_.complete_all(level);
    flusher_.raise_errors();
}

}  // namespace farside::osc
