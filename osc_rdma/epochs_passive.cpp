// Locks and flushes. A lock that can be mapped is taken at once. Any other is requested with the
// epoch's first message and released with its last, so that a short epoch is one round trip.

#include "osc_rdma/epochs.hpp"

namespace farside::osc {

void Epochs::acquire(int rank, LockKind kind) {
    Member& member = window_.members[rank];
    window_.check_health();
    if (member.control) {
        WindowLock::Claim claim(member.control->lock, kind);
        member.hold = Hold::acquiring;
        window_.wait_for(rank, [&] { return claim.granted(); });
        member.take(claim.grant());
    } else {
        Conversation& conversation = window_.conversation(rank);
        conversation.origin.request_lock(kind);
        flusher_.note(conversation);
        member.hold = hold_of(kind);
    }
}

/// Where threads run at once, a lock that is only requested would hold up the others' flushes, and
/// could be granted after one that another thread asks for later.
void Epochs::await_grant(int rank) {
    Member& member = window_.members[rank];
    const Hold hold = std::exchange(member.hold, Hold::acquiring);
    member.conversation->origin.pass_gate();
    member.hold = hold;
}

/// Must be followed by remote completion, and then by finish_release().
void Epochs::begin_release(int rank) {
    const Member& member = window_.members[rank];
    if (member.control || !is_locked(member.hold)) return;
    Conversation& conversation = *member.conversation;
    conversation.rdma.wait_for_all();
    // With all else confirmed there is nothing to wait for, provided that the message is sure to
    // leave.
    const bool settled = !conversation.origin.dirty() && window_.engine.settings().progress_thread;
    conversation.origin.send(settled ? wire::unlock : wire::unlock | wire::confirm);
    flusher_.note(conversation);
}

void Epochs::lock(LockKind kind, int rank, Assertions assertions) {
    Member& member = window_.member(rank);
    if (!assertions.no_check) window_.engine.secure_lazy_lock();
    if (access_ != Access::locks) require_no_access("MPI_Win_lock");
    if (member.hold != Hold::none) {
        window_.refuse(Status::wrong_epoch, "rank ", rank,
                       " is already locked. Call MPI_Win_unlock first.");
    }

    count_lock();
    if (assertions.no_check) {
        member.hold = Hold::unchecked;
    } else {
        acquire(rank, kind);
        if (!member.control)
            window_.engine.config().thread_multiple ? await_grant(rank)
                                                    : window_.note_lazy_lock(rank);
    }
    admit(member);
}

void Epochs::unlock(int rank) {
    Member& member = window_.member(rank);
    if (access_ != Access::locks || member.hold == Hold::none || member.hold == Hold::acquiring) {
        window_.refuse(Status::wrong_epoch, "MPI_Win_unlock needs MPI_Win_lock on rank ", rank,
                       " first.");
    }

    Conversation* conversation = member.conversation;
    if (conversation) {
        begin_release(rank);
        flusher_.complete(*conversation, Completeness::remote);
    }
    finish_release(member);
    count_unlock();
    if (conversation) conversation->raise_error();
}

void Epochs::lock_all(Assertions assertions) {
    if (!assertions.no_check) window_.engine.secure_lazy_lock();
    require_no_access("MPI_Win_lock_all");

    unchecked_ = assertions.no_check;
    set_access(Access::lock_all);
    // The program's own loads and stores can't wait for a lock.
    if (window_.config.flavor != Flavor::shared) return open(window_.rank);
    for (int rank = 0; rank < window_.size(); ++rank) open(rank);
}

void Epochs::unlock_all() {
    if (access_ != Access::lock_all) {
        window_.refuse(Status::wrong_epoch, "MPI_Win_unlock_all needs MPI_Win_lock_all first.");
    }
    for (const int rank : touched_) begin_release(rank);
    flusher_.complete_all(Completeness::remote);
    for (const int rank : touched_) finish_release(window_.members[rank]);
    touched_.clear();
    set_access(Access::none);
    flusher_.raise_errors();
}

void Epochs::flush(int rank, Completeness level) {
    const Member& member = window_.member(rank);
    if (access_ != Access::lock_all && (access_ != Access::locks || member.hold == Hold::none)) {
        window_.refuse(Status::wrong_epoch, "a flush needs MPI_Win_lock on rank ", rank,
                       ", or MPI_Win_lock_all, first.");
    }
    if (!member.conversation) return window_.check_health();
    flusher_.complete(*member.conversation, level);
    member.conversation->raise_error();
}

void Epochs::flush_all(Completeness level) {
    if (!passive())
        window_.refuse(Status::wrong_epoch,
                       "a flush needs MPI_Win_lock or MPI_Win_lock_all first.");
    flusher_.complete_all(level);
    flusher_.raise_errors();
}

}  // namespace farside::osc
