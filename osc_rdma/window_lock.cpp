#include "osc_rdma/window_lock.hpp"

#include <algorithm>

namespace farside::osc {
namespace {

constexpr std::chrono::milliseconds first_patience{20};
constexpr std::uint32_t most_doublings = 20;

}  // namespace

void WindowLock::State::admit_waiting_sharers() noexcept {
    sharers += waiting_sharers;
    waiting_sharers = 0;
    ++phase;
}

template <class Change>
bool WindowLock::update(Change change) noexcept {
    State seen = state_.load(std::memory_order_acquire);
    for (;;) {
        State next = seen;
        if (!change(next)) return false;
        if (state_.compare_exchange_weak(seen, next)) return true;
    }
}

WindowLock::Claim::Claim(WindowLock& lock, LockKind kind) noexcept : lock_(&lock), kind_(kind) {
    if (kind == LockKind::shared) {
        lock.update([this](State& state) {
            granted_ = !state.exclusive && !state.exclusive_next;
            turn_ = state.phase;
            if (granted_) {
                ++state.sharers;
            } else {
                ++state.waiting_sharers;
            }
            return true;
        });
        if (!granted_) since_ = std::chrono::steady_clock::now();
        return;
    }
    granted_ = lock.next_ticket_.load() == lock.serving_.load() && lock.update([](State& state) {
        if (state.sharers != 0 || state.exclusive || state.exclusive_next) return false;
        state.exclusive = 1;
        return true;
    });
    if (!granted_) turn_ = lock.next_ticket_.fetch_add(1);
}

bool WindowLock::Claim::poll_shared() noexcept {
    const State seen = lock_->state_.load(std::memory_order_acquire);
    if (seen.phase != turn_) return true;
    if (seen.exclusive) return false;

    const auto patience =
        first_patience * (1U << std::min(lock_->overtakings_.load(), most_doublings));
    if (std::chrono::steady_clock::now() - since_ < patience) return false;
    const bool overtook = lock_->update([this](State& state) {
        if (state.phase != turn_ || state.exclusive || state.sharers == 0) return false;
        state.admit_waiting_sharers();
        return true;
    });
    if (overtook) lock_->overtakings_.fetch_add(1);
    return overtook;
}

bool WindowLock::Claim::poll_exclusive() noexcept {
    if (lock_->serving_.load(std::memory_order_acquire) != turn_) return false;
    bool free = false;
    lock_->update([&free](State& state) {
        free = state.sharers == 0 && !state.exclusive;
        if (!free && state.exclusive_next) return false;
        state.exclusive |= free;
        state.exclusive_next = !free;
        return true;
    });
    if (!free) return false;
    lock_->overtakings_.store(0, std::memory_order_relaxed);
    lock_->serving_.store(turn_ + 1, std::memory_order_release);
    return true;
}

void WindowLock::release(LockKind kind) noexcept {
    update([kind](State& state) {
        if (kind == LockKind::shared) {
            --state.sharers;
        } else {
            state.exclusive = 0;
            state.admit_waiting_sharers();
        }
        return true;
    });
}

bool WindowLock::contended() const noexcept {
    return state_.load().waiting_sharers != 0 || next_ticket_.load() != serving_.load();
}

}  // namespace farside::osc
