// Locks and flushes. A lock is held when its call returns. An exclusive one is the target's own and
// the global lock in exclusive mode; MPI_Win_lock_all is just the global lock in shared mode. The
// release of a lock that can't be mapped rides on the epoch's last message.

#include "osc_rdma/sync/epochs.hpp"

namespace farside::osc {

void Epochs::acquire(int rank, LockKind kind) {
    board_.check_health();
    Standing& standing = standings_[rank];
    standing.kind = kind;
    ControlBlock* control = members_.control(rank);
    std::optional<WindowLock::Grant> grant;
    const auto attempt = [&] { return (grant = control->lock.try_acquire(kind)).has_value(); };
    const auto undo = [&] { control->lock.release(*grant); };
    if (control &&
        (kind == LockKind::shared ? attempt() : global_lock_.try_acquire(kind, attempt, undo))) {
        standing.batch = grant->batch;
    } else {
        standing.hold = Hold::acquiring;
        board_.run_or_break_down([&] { acquire_slowly(rank, kind); });
    }
    standing.hold = Hold::locked;
}

[[gnu::noinline]] void Epochs::acquire_slowly(int rank, LockKind kind) {
    using Clock = std::chrono::steady_clock;
    if (kind == LockKind::shared) {
        // In shared mode nobody can get in first, so the request may ride on the epoch's first
        // message.
        Engine& engine = board_.engine();
        if (members_.control(rank) || !engine.settings().progress_thread)
            return queue_for_lock(rank, kind, [] {});
        unconfirmed_.reserve(unconfirmed_.size() + 1);
        if (!global_lock_.try_acquire(kind)) return queue_for_lock(rank, kind, [] {});
        unconfirmed_.push_back(rank);
        engine.schedule(*this);
        Conversation& conversation = board_.with(rank);
        conversation.origin.request_lock(kind);
        return flusher_.note(conversation);
    }
    // The target's holders may be waiting for a rank that the global lock keeps out, and the other
    // way round. So neither lock is held for long while the other is awaited.
    for (std::uint32_t failures = 0;; ++failures) {
        if (!global_lock_.try_acquire(kind)) global_lock_.acquire(kind, rank);
        bool has_global_lock = true;
        std::optional<Clock::time_point> deadline;
        queue_for_lock(rank, kind, [&] {
            if (!deadline) deadline = Clock::now() + patience_after(failures);
            if (Clock::now() > *deadline && std::exchange(has_global_lock, false))
                global_lock_.release();
        });
        if (has_global_lock || global_lock_.try_acquire(kind)) return;
        members_.control(rank) ? release_target(rank) : board_.with(rank).origin.send(wire::unlock);
    }
}

/// Waits for the target's own lock.
void Epochs::queue_for_lock(int rank, LockKind kind, auto on_delay) {
    ControlBlock* control = members_.control(rank);
    if (!control) {
        Conversation& conversation = board_.with(rank);
        Origin& origin = conversation.origin;
        conversation.awaits_lock = true;
        origin.request_lock(kind);
        origin.send(0);
        board_.wait_for(
            rank, [&] { return origin.has_lock(); }, Cause::transfer, on_delay);
        conversation.awaits_lock = false;
        return;
    }
    // In the queue, the lock and what it guards would change cores at every turn.
    const auto attempt = [&] { return control->lock.try_acquire(kind); };
    std::optional<WindowLock::Grant> grant =
        board_.engine().oversubscribed() ? attempt() : retry_at_leisure(attempt);
    if (!grant) {
        WindowLock::Claim claim(control->lock, kind);
        board_.wait_for(
            rank, [&] { return claim.granted(); }, Cause::lock, on_delay);
        grant = claim.grant();
    }
    standings_[rank].batch = grant->batch;
}

bool Epochs::attend() noexcept {
    std::erase_if(unconfirmed_, [&](int rank) {
        const bool is_over = board_.failed() || board_.find(rank)->origin.has_lock();
        if (is_over) global_lock_.release();
        return is_over;
    });
    return unconfirmed_.empty();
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

inline void Epochs::release_target(int rank) noexcept {
    members_.control(rank)->lock.release({standings_[rank].kind, standings_[rank].batch});
}

[[gnu::always_inline]] inline void Epochs::finish_release(int rank) noexcept {
    Standing& standing = standings_[rank];
    const bool was_locked = standing.hold == Hold::locked;
    was_locked&& members_.control(rank) ? release_target(rank)
                                        : memory_fence(std::memory_order_seq_cst);
    if (was_locked && standing.kind == LockKind::exclusive) global_lock_.release();
    standing.hold = Hold::none;
    members_.close(rank);
}

std::optional<Epochs::Lock> Epochs::lock_on(int rank) const {
    const Standing standing = rank == no_rank ? Standing{all_} : standings_[rank];
    if (standing.hold == Hold::none || standing.hold == Hold::unchecked) return std::nullopt;
    return Lock{standing.kind, standing.hold == Hold::acquiring,
                rank == latest_.rank ? latest_ : Opening{further_locks_.at(rank), Call::lock}};
}

[[gnu::noinline]] void Epochs::note_further_lock(int rank, CallSite site) {
    (rank == latest_.rank ? latest_.site : further_locks_[rank]) = site;
}

void Epochs::lock(LockKind kind, int rank, Assertions assertions, CallSite site) {
    members_.check(rank);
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
    require_no_access("MPI_Win_lock_all");
    board_.check_health();
    set_access(Access::lock_all);
    latest_ = {site, Call::lock_all};
    if (!assertions.no_check && !global_lock_.try_acquire(LockKind::shared)) {
        all_ = Hold::acquiring;
        board_.run_or_break_down([&] { global_lock_.acquire(LockKind::shared, no_rank); });
    }
    all_ = assertions.no_check ? Hold::unchecked : Hold::locked;
}

void Epochs::unlock_all() {
    if (all_ <= Hold::acquiring)
        fail(Status::wrong_epoch, "MPI_Win_unlock_all needs MPI_Win_lock_all first.");
    flusher_.complete_all(Completeness::remote);
    direct_.fence_stores();
    if (std::exchange(all_, Hold::none) == Hold::locked) global_lock_.release();
    close_touched();
    set_access(Access::none);
    flusher_.raise_errors();
}

[[gnu::noinline]] void Epochs::excuse_flush(const std::string& needed) const {
    if (!members_.tolerates(Slip::serious, "no lock is held on its target"))
        fail(Status::wrong_epoch, "a flush needs ", needed, " first.");
}

void Epochs::flush(int rank, Completeness level) {
    members_.check(rank);
    if (access_ != Access::lock_all &&
        (access_ != Access::locks || standings_[rank].hold == Hold::none))
        excuse_flush(concat("MPI_Win_lock on rank ", rank, ", or MPI_Win_lock_all,"));
    complete_on(rank, level);
}

void Epochs::complete_on(int rank, Completeness level) {
    Conversation* conversation = board_.find(rank);
    if (!conversation) return board_.check_health();
    conversation->completes_locally = false;
    flusher_.complete(*conversation, level);
    conversation->raise_error();
}

void Epochs::flush_all(Completeness level) {
    if (!passive()) excuse_flush("MPI_Win_lock or MPI_Win_lock_all");
    flusher_.note_flush();
    flusher_.complete_all(level);
    flusher_.raise_errors();
}

}  // namespace farside::osc
