#pragma once

#include <mutex>

#include "osc_rdma/epochs.hpp"

namespace farside::osc {

/// FastPath's counterpart for MPI_Win_lock and MPI_Win_unlock on a mapped rank whose lock is free.
/// It is inline for the same reason, and likewise returns false, having done nothing, for whatever
/// is unusual or wrong.
///
/// The budget: no allocation, no system call, and with one thread one locked instruction a call.
class LockPath {
public:
    explicit LockPath(FastPath& path) noexcept : path_(path), epochs_(*path.epochs) {}

    [[nodiscard, gnu::always_inline]] bool try_lock(LockKind kind, int rank) noexcept {
        if (!path_.member_with(Reach::closed, rank) || !path_.progress_.try_lock_at_once())
            return false;
        const std::lock_guard guard(path_.progress_, std::adopt_lock);
        WindowState& window = epochs_.window_;
        Member& member = window.members[rank];
        if ((epochs_.access_ != Access::none && epochs_.access_ != Access::locks) ||
            !member.mapped || member.hold != Hold::none || window.failed() ||
            window.engine.has_lazy_lock()) {
            return false;
        }
        const auto grant = member.control->lock.try_acquire(kind);
        if (!grant) return false;
        member.take(*grant);
        epochs_.count_lock();
        member.reach.store(Reach::direct, std::memory_order_release);
        return true;
    }

    [[nodiscard, gnu::always_inline]] bool try_unlock(int rank) noexcept {
        if (!path_.direct_member(rank) || path_.nic_atomics || !path_.may_skip_progress() ||
            !path_.progress_.try_lock_at_once()) {
            return false;
        }
        const std::lock_guard guard(path_.progress_, std::adopt_lock);
        WindowState& window = epochs_.window_;
        Member& member = window.members[rank];
        if (epochs_.access_ != Access::locks || !is_locked(member.hold) || window.failed())
            return false;
        Epochs::finish_release(member);
        epochs_.count_unlock();
        return true;
    }

private:
    using Access = Epochs::Access;

    FastPath& path_;
    Epochs& epochs_;
};

}  // namespace farside::osc
