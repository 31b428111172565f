#include "osc_rdma/epochs.hpp"

namespace farside::osc {

void Epochs::open(int rank) {
    Member& member = window_.members[rank];
    switch (access_) {
        case Access::fence: break;
        case Access::start:
            if (!member.in_access_group) {
                window_.refuse(Status::wrong_epoch, "rank ", rank,
                               " is not in the group given to MPI_Win_start.");
            }
            await_post(rank);
            break;
        case Access::lock_all:
            if (member.hold == Hold::none && !unchecked_) acquire(rank, LockKind::shared);
            // Another thread may have touched the rank first.
            window_.wait_for(rank, [&] { return member.hold != Hold::acquiring; });
            break;
        default:
            window_.refuse(
                Status::wrong_epoch, "no access epoch is open on rank ", rank,
                ". Open one with MPI_Win_fence, MPI_Win_start, MPI_Win_lock or MPI_Win_lock_all.");
    }
    touch(rank);
}

void Epochs::admit(Member& member) noexcept {
    member.reach.store(member.mapped ? Reach::direct : Reach::indirect, std::memory_order_release);
}

void Epochs::touch(int rank) {
    Member& member = window_.members[rank];
    if (member.reach.load(std::memory_order_relaxed) != Reach::closed) return;
    touched_.push_back(rank);
    admit(member);
}

void Epochs::close_touched() noexcept {
    for (const int rank : touched_)
        window_.members[rank].reach.store(Reach::closed, std::memory_order_relaxed);
    touched_.clear();
}

void Epochs::require_no_access(const char* call) {
    constexpr std::array<const char*, 5> closers{"", "MPI_Win_fence", "MPI_Win_complete",
                                                 "MPI_Win_unlock", "MPI_Win_unlock_all"};
    if (access_ == Access::none || (access_ == Access::fence && touched_.empty())) return;
    window_.refuse(Status::wrong_epoch, call, " is not allowed inside this access epoch. Call ",
                   closers[static_cast<std::size_t>(access_)], " first.");
}

void Epochs::require_no_exposure(const char* call) {
    if (exposed_) {
        window_.refuse(Status::wrong_epoch, call,
                       " is not allowed after MPI_Win_post. Call MPI_Win_wait first.");
    }
}

/// A dissemination barrier: ceil(log2(n)) rounds of one signal each.
void Epochs::barrier() {
    const std::int64_t ranks = window_.size();
    const std::uint64_t number = ++barriers_;
    for (std::uint8_t round = 0; (std::int64_t{1} << round) < ranks; ++round) {
        const std::int64_t distance = std::int64_t{1} << round;
        signal(static_cast<int>((window_.rank + distance) % ranks), wire::barrier, round);
        const Counter& signals = window_.control().barrier[round];
        window_.wait_for(static_cast<int>((window_.rank - distance + ranks) % ranks),
                         [&] { return signals.load(std::memory_order_acquire) >= number; });
    }
}

/// The rank sees the signal only after all the active messages that went to it before.
void Epochs::signal(int rank, wire::Flag what, std::uint8_t round) {
    const Member& member = window_.members[rank];
    const bool behind_messages = member.conversation && member.conversation->origin.dirty();
    if (member.control && !behind_messages) {
        (what == wire::barrier ? member.control->barrier[round] : member.control->completes)
            .fetch_add(1);
        return;
    }
    const bool confirms = behind_messages && (what == wire::barrier || window_.dynamic());
    window_.conversation(rank).origin.send(confirms ? what | wire::confirm : what, round);
}

void Epochs::quiesce() {
    flusher_.complete_all(Completeness::remote);
    barrier();
}

void Epochs::close() {
    window_.check_health();
    require_no_access("MPI_Win_free");
    require_no_exposure("MPI_Win_free");
    quiesce();
    window_.in_use = false;
}

}  // namespace farside::osc
