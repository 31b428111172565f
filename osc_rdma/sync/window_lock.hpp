#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>

#include "mca/osc.hpp"

namespace farside::osc {

/// How long new holders of a lock wait for one that the old holders keep out, after that many times
/// in vain.
inline std::chrono::milliseconds patience_after(std::uint32_t failures) noexcept {
    constexpr std::uint32_t most_doublings = 20;
    return std::chrono::milliseconds(20) * (1U << std::min(failures, most_doublings));
}

/// The lock behind MPI_Win_lock. It lives in memory that processes share, and never blocks, so
/// that a target can queue for it on a remote origin's behalf.
///
/// It is phase-fair: exclusive claims take turns with each other and with batches of shared ones.
/// But a shared holder may be waiting for other shared claims, as in a barrier. So shared claims
/// that have waited long beside shared holders overtake, and while any of those holders, the
/// elders, remains, later ones don't wait at all. Patience doubles with each overtaking, which
/// bounds the exclusive claim's wait.
class WindowLock {
public:
    /// Moves on whenever the waiting sharers are let in, and wraps around.
    using Batch = std::uint16_t;

    /// What a holder gives back.
    struct Grant {
        LockKind kind;
        Batch batch;
    };

    /// A place in the queue. It can't be withdrawn.
    class Claim {
    public:
        Claim(WindowLock& lock, LockKind kind) noexcept;

        /// Poll until true; the caller then holds the lock.
        [[nodiscard]] bool granted() noexcept {
            return granted_ ||
                   (granted_ = kind_ == LockKind::shared ? poll_shared() : poll_exclusive());
        }

        [[nodiscard]] Grant grant() const noexcept { return {kind_, batch_}; }

    private:
        bool poll_shared() noexcept;
        bool poll_exclusive() noexcept;

        WindowLock* lock_;
        LockKind kind_;
        bool granted_ = false;
        Batch batch_ = 0;  ///< in which a shared claim is, or will be, granted
        std::uint32_t ticket_ = 0;
        std::chrono::steady_clock::time_point since_;
    };

    /// Takes the lock if that needs no place in the queue.
    [[nodiscard]] std::optional<Grant> try_acquire(LockKind kind) noexcept {
        const bool exclusive = kind == LockKind::exclusive;
        if (exclusive && next_ticket_.load() != serving_.load()) return std::nullopt;
        const State obstacles = held | held_next | (exclusive ? sharers : 0);
        State state = state_.load(std::memory_order_relaxed);
        if ((state & obstacles) != 0 ||
            !state_.compare_exchange_strong(state, state + (exclusive ? held : one_sharer)))
            return std::nullopt;
        return Grant{kind, batch_of(state)};
    }

    void release(Grant grant) noexcept {
        if (grant.kind == LockKind::shared) {
            // Each overtaking since the grant has counted this holder among the elders.
            const Batch overtakings =
                batch_of(state_.fetch_sub(one_sharer) - grant.batch * one_batch);
            if (overtakings != 0) [[unlikely]]
                elders_.fetch_sub(overtakings);
            return;
        }
        State state = state_.load(std::memory_order_relaxed);
        while (!state_.compare_exchange_weak(state, admitting_waiters(state - held))) {
        }
    }

    /// Whether some claim is waiting.
    [[nodiscard]] bool contended() const noexcept;

private:
    /// From the lowest bit: sharers, waiting sharers, two flags, and the batch.
    using State = std::uint64_t;
    static constexpr unsigned count_bits = 24;
    static constexpr State one_sharer = 1;
    static constexpr State one_waiter = one_sharer << count_bits;
    static constexpr State held = one_waiter << count_bits;  ///< exclusively
    static constexpr State held_next = held << 1U;           ///< an exclusive claim is next
    static constexpr State one_batch = held << 2U;
    static constexpr State sharers = one_waiter - one_sharer;
    static constexpr State waiters = held - one_waiter;

    static constexpr Batch batch_of(State state) noexcept { return state / one_batch; }
    static constexpr State admitting_waiters(State state) noexcept {
        return (state & ~waiters) + (state & waiters) / one_waiter + one_batch;
    }

    std::atomic<State> state_{0};
    std::atomic<std::uint32_t> next_ticket_{0};
    std::atomic<std::uint32_t> serving_{0};
    std::atomic<std::uint32_t> overtakings_{0};  ///< of the exclusive claim that is next
    std::atomic<std::int32_t> elders_{0};  ///< below the truth for a moment after an overtaking
};

}  // namespace farside::osc
