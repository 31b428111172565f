#include "osc_rdma/sync/window_lock.hpp"

namespace farside::osc {

WindowLock::Claim::Claim(WindowLock& lock, LockKind kind) noexcept : lock_(&lock), kind_(kind) {
    if (kind == LockKind::exclusive) {
        Grant unused{};
        granted_ = lock.try_acquire(kind, unused);
        if (!granted_) ticket_ = lock.next_ticket_.fetch_add(1);
        return;
    }
    State state = lock.state_.load();
    do {
        granted_ = (state & held) == 0 && ((state & held_next) == 0 || lock.has_earlier_sharers());
    } while (
        !lock.state_.compare_exchange_weak(state, state + (granted_ ? one_sharer : one_waiter)));
    batch_ = batch_of(granted_ ? state : state + one_batch);
    if (!granted_) since_ = std::chrono::steady_clock::now();
}

bool WindowLock::Claim::poll_shared() noexcept {
    State state = lock_->state_.load();
    if (batch_of(state + one_batch) != batch_) return true;
    if ((state & held) != 0 || ((state & sharers) == 0 && !lock_->has_marks(remote_sharers)))
        return false;

    const auto patience = patience_after(lock_->overtakings_.load());
    if (std::chrono::steady_clock::now() - since_ < patience ||
        !lock_->state_.compare_exchange_strong(state, admitting_waiters(state))) {
        return false;
    }
    lock_->earlier_sharers_.fetch_add(static_cast<std::int32_t>(state & sharers));
    lock_->overtakings_.fetch_add(1);
    return true;
}

bool WindowLock::Claim::poll_exclusive() noexcept {
    if (lock_->serving_.load() != ticket_) return false;
    State state = lock_->state_.load();
    if ((state & held_next) == 0) state = lock_->state_.fetch_or(held_next) | held_next;
    has_seen_no_marks_ = has_seen_no_marks_ || !lock_->has_marks(UINT64_MAX);
    if ((state & (sharers | held)) != 0 || !has_seen_no_marks_) return false;
    if (!lock_->state_.compare_exchange_strong(state, (state & ~held_next) | held)) return false;
    lock_->overtakings_.store(0);
    lock_->serving_.store(ticket_ + 1);
    return true;
}

bool WindowLock::contended() const noexcept {
    return (state_.load() & (has_marks(remote_owners) ? waiters | sharers : waiters)) != 0 ||
           next_ticket_.load() != serving_.load();
}

bool WindowLock::admits_remote(LockKind kind, std::uint64_t earlier_marks, View view) noexcept {
    static_assert(offsetof(WindowLock, marks_) == marks_offset);
    const bool exclusive = kind == LockKind::exclusive;
    return (earlier_marks & (exclusive ? UINT64_MAX : remote_owners)) == 0 &&
           (view.state & (held | held_next | (exclusive ? sharers | waiters : 0))) == 0 &&
           view.next_ticket == view.serving;
}

std::optional<int> WindowLock::sole_remote_holder(std::uint64_t marks) noexcept {
    const std::uint64_t holders = marks % one_remote_rank;
    if (holders != 1 && holders != one_remote_owner) return std::nullopt;
    return static_cast<int>(marks / one_remote_rank);
}

}  // namespace farside::osc
