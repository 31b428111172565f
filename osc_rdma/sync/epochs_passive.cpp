// Locks and flushes. A lock is held when its call returns. An exclusive one is the target's own and
// the global lock in exclusive mode; MPI_Win_lock_all is just the global lock in shared mode. The
// release of a lock that was taken by message rides on the epoch's last one.

#include "osc_rdma/sync/epochs.hpp"

namespace farside::osc {

/// Takes a lock that is mapped and free.
bool Epochs::try_acquire(WindowPeer& peer, LockKind kind) noexcept {
    if (!peer.control) return false;
    WindowLock& lock = peer.control->lock;
    if (kind == LockKind::shared) return lock.try_acquire(LockKind::shared, peer.grant);
    return global_lock_.try_acquire(
        LockKind::exclusive, [&] { return lock.try_acquire(LockKind::exclusive, peer.grant); },
        [&] { lock.release(peer.grant); });
}

void Epochs::acquire(WindowPeer& peer, LockKind kind) {
    dispatcher_.errors.check();
    if (!try_acquire(peer, kind)) [[unlikely]] {
        peer.grant.kind = kind;
        peer.hold = Hold::acquiring;
        dispatcher_.run_or_fail_window(
            [&] { kind == LockKind::shared ? acquire_shared(peer) : acquire_exclusive(peer); });
    }
    peer.hold = Hold::locked;
}

/// In shared mode nobody can get in first, so the request may ride on the epoch's first message.
[[gnu::noinline, gnu::flatten]] void Epochs::acquire_shared(WindowPeer& peer) {
    Engine& engine = dispatcher_.engine();
    PeerTraffic* traffic = peer.control ? nullptr : &dispatcher_.with(peer.rank);
    if (!traffic || traffic->channel.link().protocols.has_atomics ||
        !engine.settings().progress_thread || !global_lock_.try_acquire(LockKind::shared))
        return queue_for_lock(peer, [] {});
    unconfirmed_.push_back(traffic);
    engine.schedule(*this);
    traffic->origin.request_lock(LockKind::shared);
    flusher_.note(*traffic);
}

/// The target's holders may be waiting for a rank that the global lock keeps out, and the other way
/// round. So neither lock is held for long while the other is awaited.
[[gnu::noinline]] void Epochs::acquire_exclusive(WindowPeer& peer) {
    using Clock = std::chrono::steady_clock;
    constexpr LockKind kind = LockKind::exclusive;
    for (std::uint32_t failures = 0;; ++failures) {
        if (!global_lock_.try_acquire(kind)) global_lock_.acquire(kind, peer.rank);
        bool has_global_lock = true;
        std::optional<Clock::time_point> deadline;
        queue_for_lock(peer, [&] {
            if (!deadline) deadline = Clock::now() + patience_after(failures);
            if (Clock::now() > *deadline && std::exchange(has_global_lock, false))
                global_lock_.release();
        });
        if (has_global_lock || global_lock_.try_acquire(kind)) return;
        peer.control ? peer.control->lock.release(peer.grant)
                     : peer.traffic->origin.send(wire::unlock);
    }
}

/// Waits for the target's own lock. It calls `on_delay()` only if the adapter doesn't get it.
[[gnu::noinline]] void Epochs::queue_for_lock(WindowPeer& peer, auto on_delay) {
    const LockKind kind = peer.grant.kind;
    if (!peer.control) {
        PeerTraffic& traffic = dispatcher_.with(peer.rank);
        if (traffic.adapter_lock.try_acquire(kind)) return;
        traffic.awaits_lock = true;
        traffic.origin.request_lock(kind);
        traffic.origin.send(0);
        dispatcher_.wait_for(
            peer.rank, [&] { return traffic.origin.has_lock(); }, Cause::transfer, on_delay);
        traffic.awaits_lock = false;
        return;
    }
    // In the queue, the lock and what it guards would change cores at every turn.
    const auto attempt = [&] { return peer.control->lock.try_acquire(kind, peer.grant); };
    if (dispatcher_.engine().oversubscribed() ? attempt() : retry_at_leisure(attempt)) return;
    WindowLock::Claim claim(peer.control->lock, kind);
    dispatcher_.wait_for(
        peer.rank, [&] { return claim.granted(); }, Cause::lock, on_delay);
    peer.grant = claim.grant();
}

bool Epochs::run_deferred() noexcept {
    std::erase_if(unconfirmed_, [&](const PeerTraffic* traffic) {
        const bool is_over = dispatcher_.errors.failed() || traffic->origin.has_lock();
        if (is_over) global_lock_.release();
        return is_over;
    });
    return unconfirmed_.empty();
}

/// It leaves a lock that is mapped to the caller.
[[gnu::noinline]] void Epochs::complete_and_release(WindowPeer& peer) {
    PeerTraffic& traffic = *peer.traffic;
    const bool by_adapter = traffic.adapter_lock.is_held();
    if (!peer.control && peer.hold == Hold::locked && !by_adapter) {
        traffic.origin.finish_deferred();
        traffic.rdma.wait_for_all();
        // With all else confirmed there is nothing to wait for, provided that the message is sure
        // to leave.
        const bool is_idle = traffic.is_idle() && dispatcher_.engine().settings().progress_thread;
        traffic.origin.send(is_idle ? wire::unlock : wire::unlock | wire::confirm);
        flusher_.note(traffic);
    }
    if (traffic.listed) flusher_.complete(traffic, Completeness::remote);
    if (by_adapter) {
        flusher_.note(traffic);
        dispatcher_.run_or_fail_window([&] { traffic.adapter_lock.release(); });
    }
    dispatcher_.errors.check();
}

void Epochs::lock(LockKind kind, int rank, Assertions assertions) {
    peers_.check(rank);
    if (access_ != Access::locks) require_no_access("MPI_Win_lock");
    WindowPeer& peer = peers_[rank];
    if (peer.hold != Hold::none)
        fail(Status::wrong_epoch, "rank ", rank, " is already locked. Call MPI_Win_unlock first.");
    peer.locked_at = assertions.site;
    if (locks_held_++ == 0) latest_ = {Call::lock, assertions.site};
    set_access(Access::locks);
    assertions.no_check ? void(peer.hold = Hold::unchecked) : acquire(peer, kind);
    peer.open();
}

void Epochs::unlock(int rank) {
    peers_.check(rank);
    WindowPeer& peer = peers_[rank];
    if (peer.hold <= Hold::acquiring)
        fail(Status::wrong_epoch, "MPI_Win_unlock needs MPI_Win_lock on rank ", rank, " first.");
    if (peer.traffic) complete_and_release(peer);
    const bool was_locked = peer.hold == Hold::locked;
    (was_locked && peer.control) ? peer.control->lock.release(peer.grant)
                                 : memory_fence(std::memory_order_seq_cst);
    if (was_locked && peer.grant.kind == LockKind::exclusive) global_lock_.release();
    peer.hold = Hold::none;
    peer.close();
    if (--locks_held_ == 0) set_access(Access::none);
    dispatcher_.errors.raise_deferred(rank);
}

void Epochs::lock_all(Assertions assertions) {
    require_no_access("MPI_Win_lock_all");
    dispatcher_.errors.check();
    set_access(Access::lock_all);
    latest_ = {Call::lock_all, assertions.site};
    if (!assertions.no_check && !global_lock_.try_acquire(LockKind::shared)) {
        all_ = Hold::acquiring;
        dispatcher_.run_or_fail_window([&] { global_lock_.acquire(LockKind::shared, no_rank); });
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

[[gnu::noinline]] void Epochs::tolerate_flush(const std::string& needed) const {
    if (!peers_.tolerates(Slip::serious, "no lock is held on its target"))
        fail(Status::wrong_epoch, "a flush needs ", needed, " first.");
}

void Epochs::flush(int rank, Completeness level) {
    peers_.check(rank);
    if (access_ != Access::lock_all && peers_.peek(rank).hold == Hold::none)
        tolerate_flush(concat("MPI_Win_lock on rank ", rank, ", or MPI_Win_lock_all,"));
    complete_on(rank, level);
}

void Epochs::complete_on(int rank, Completeness level) {
    PeerTraffic* traffic = dispatcher_.find(rank);
    if (!traffic) return dispatcher_.errors.check();
    flusher_.complete(*traffic, level);
    dispatcher_.errors.raise_deferred(rank);
}

void Epochs::flush_all(Completeness level) {
    if (!is_passive()) tolerate_flush("MPI_Win_lock or MPI_Win_lock_all");
    flusher_.complete_all(level);
    flusher_.raise_errors();
}

}  // namespace farside::osc
