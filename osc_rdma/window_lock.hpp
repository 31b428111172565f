#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

#include "mca/osc.hpp"

namespace farside::osc {

/// The lock behind MPI_Win_lock. It lives in memory that processes share, and never blocks, so
/// that a target can queue for it on a remote origin's behalf.
///
/// It is phase-fair: exclusive claims take turns with each other and with batches of shared ones.
/// But MPI_Win_lock_all takes its locks lazily and in any order, and two such holders could wait
/// for each other behind exclusive claims. So shared claims that have waited long beside shared
/// holders overtake; their patience doubles each time, which still bounds the exclusive claim's
/// wait.
class WindowLock {
public:
    /// A place in the queue. It can't be withdrawn.
    class Claim {
    public:
        Claim(WindowLock& lock, LockKind kind) noexcept;

        /// Poll until true; the caller then holds the lock.
        [[nodiscard]] bool granted() noexcept {
            return granted_ ||
                   (granted_ = kind_ == LockKind::shared ? poll_shared() : poll_exclusive());
        }

    private:
        bool poll_shared() noexcept;
        bool poll_exclusive() noexcept;

        WindowLock* lock_;
        LockKind kind_;
        bool granted_ = false;
        std::uint32_t turn_ = 0;  ///< the phase to outlast, or the ticket
        std::chrono::steady_clock::time_point since_;
    };

    void release(LockKind kind) noexcept;
    /// Whether some claim is waiting.
    [[nodiscard]] bool contended() const noexcept;

private:
    struct State {
        std::uint64_t sharers : 24;
        std::uint64_t waiting_sharers : 24;
        std::uint64_t phase : 14;  ///< moves on whenever the waiting sharers are let in
        std::uint64_t exclusive : 1;
        std::uint64_t exclusive_next : 1;

        void admit_waiting_sharers() noexcept;
    };

    /// Applies `change` atomically, unless it returns false.
    template <class Change>
    bool update(Change change) noexcept;

    std::atomic<State> state_{};
    std::atomic<std::uint32_t> next_ticket_{0};
    std::atomic<std::uint32_t> serving_{0};
    std::atomic<std::uint32_t> overtakings_{0};  ///< of the exclusive claim that is next

    static_assert(std::atomic<State>::is_always_lock_free);
};

}  // namespace farside::osc
