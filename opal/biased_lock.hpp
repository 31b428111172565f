#pragma once

#include <atomic>

#include "opal/api.hpp"
#include "opal/backoff.hpp"

namespace farside {

/// A lock between owners, who take it all the time, and one guest, who seldom does. It is Dekker's
/// algorithm with the guest paying for both fences (membarrier), so that a lone owner needs no
/// locked instruction.
class FARSIDE_API BiasedLock {
public:
    explicit BiasedLock(bool several_owners) noexcept : several_owners_(several_owners) {}

    [[gnu::always_inline]] void lock() noexcept {
        if (several_owners() && !win_among_owners()) [[unlikely]]
            wait_for_owners();
        enter();
        if (guest_inside_.load(std::memory_order_acquire)) [[unlikely]]
            wait_for_guest();
    }

    /// Fails if an owner has the lock, this thread included; it does wait for the guest to leave.
    [[nodiscard]] bool try_lock() noexcept {
        if (several_owners() ? !win_among_owners() : owner_inside()) return false;
        enter();
        if (guest_inside_.load(std::memory_order_acquire)) [[unlikely]]
            wait_for_guest();
        return true;
    }

    void unlock() noexcept {
        owner_inside_.store(false, std::memory_order_release);
        if (several_owners()) taken_.store(false, std::memory_order_release);
    }

    /// Whether another owner is waiting for its turn.
    [[nodiscard]] bool contended() const noexcept {
        return contenders_.load(std::memory_order_relaxed) != 0;
    }

    /// From now on there are several owners. The one that there was may be inside.
    void admit_several_owners() noexcept;
    /// For an owner, before the guest's thread starts.
    void expect_guest() noexcept { owner_fences_.store(true, std::memory_order_relaxed); }
    /// For the guest, first of all: takes the fences over, where the kernel allows. Slow.
    void settle_in() noexcept;
    [[nodiscard]] bool try_lock_as_guest() noexcept;
    void unlock_as_guest() noexcept { guest_inside_.store(false, std::memory_order_release); }
    /// Tells the guest that it should leave.
    [[nodiscard]] bool owner_inside() const noexcept {
        return owner_inside_.load(std::memory_order_acquire);
    }

private:
    [[nodiscard]] bool several_owners() const noexcept {
        return several_owners_.load(std::memory_order_relaxed);
    }
    bool win_among_owners() noexcept {
        return !taken_.load(std::memory_order_relaxed) &&
               !taken_.exchange(true, std::memory_order_acquire);
    }

    void enter() noexcept {
        owner_inside_.store(true, std::memory_order_relaxed);
        if (owner_fences_.load(std::memory_order_relaxed)) memory_fence(std::memory_order_seq_cst);
        std::atomic_signal_fence(std::memory_order_seq_cst);
    }

    void wait_for_owners() noexcept;
    void wait_for_guest() const noexcept;

    std::atomic<bool> several_owners_;
    std::atomic<bool> taken_{false};
    std::atomic<bool> owner_inside_{false};
    std::atomic<bool> guest_inside_{false};
    std::atomic<bool> owner_fences_{false};
    std::atomic<unsigned> contenders_{0};
};

}  // namespace farside
