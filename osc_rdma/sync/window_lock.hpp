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
/// that have waited long beside shared holders overtake, and while any of those holders
/// remains, later ones don't wait at all. Patience doubles with each overtaking, which
/// bounds the exclusive claim's wait.
///
/// An origin's adapter may take it too, if it is free. The adapter's atomics aren't atomic with the
/// CPU's, so each side has a word of its own, marks that, and then reads the other's. On a clash
/// the adapter takes its mark back, and its origin queues by message.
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
            if (kind_ == LockKind::exclusive) return granted_ || (granted_ = poll_exclusive());
            return (granted_ || (granted_ = poll_shared())) && !lock_->has_marks(remote_owners);
        }

        [[nodiscard]] Grant grant() const noexcept { return {kind_, batch_}; }

    private:
        bool poll_shared() noexcept;
        bool poll_exclusive() noexcept;

        WindowLock* lock_;
        LockKind kind_;
        bool granted_ = false;
        bool has_seen_no_marks_ = false;  ///< since it came next, so that any new one will go again
        Batch batch_ = 0;                 ///< in which a shared claim is, or will be, granted
        std::uint32_t ticket_ = 0;
        std::chrono::steady_clock::time_point since_;
    };

    /// Takes the lock, and fills in `grant`, if that needs no place in the queue.
    [[nodiscard]] bool try_acquire(LockKind kind, Grant& grant) noexcept {
        const bool exclusive = kind == LockKind::exclusive;
        if (exclusive && next_ticket_.load() != serving_.load()) return false;
        const State obstacles = held | held_next | (exclusive ? sharers : 0);
        State state = state_.load(std::memory_order_relaxed);
        if ((state & obstacles) != 0 ||
            !state_.compare_exchange_strong(state, state + (exclusive ? held : one_sharer)))
            return false;
        grant.kind = kind;
        grant.batch = batch_of(state);
        if (!has_marks(exclusive ? UINT64_MAX : remote_owners)) [[likely]]
            return true;
        release(grant);
        return false;
    }

    void release(const Grant& grant) noexcept {
        if (grant.kind == LockKind::shared) {
            // Each overtaking since the grant has counted this holder among the earlier sharers.
            const Batch overtakings =
                batch_of(state_.fetch_sub(one_sharer) - grant.batch * one_batch);
            if (overtakings != 0) [[unlikely]]
                earlier_sharers_.fetch_sub(overtakings);
            return;
        }
        State state = state_.load(std::memory_order_relaxed);
        while (!state_.compare_exchange_weak(state, admitting_waiters(state - held))) {
        }
    }

    /// Whether some claim is waiting.
    [[nodiscard]] bool contended() const noexcept;

    // For the adapter: it adds a mark to the word at `marks_offset`, and then reads a View at 0.
    struct View {
        std::uint64_t state;
        std::uint32_t next_ticket;
        std::uint32_t serving;
    };
    static constexpr std::uint64_t marks_offset = sizeof(View);
    static constexpr int most_remote_ranks = (1 << 20) - 1;
    static std::uint64_t remote_mark(LockKind kind, int rank) noexcept {
        return (kind == LockKind::shared ? 1 : one_remote_owner) + rank * one_remote_rank;
    }
    static bool admits_remote(LockKind kind, std::uint64_t earlier_marks, View view) noexcept;
    [[nodiscard]] std::uint64_t remote_marks() const noexcept { return marks_.load(); }
    static std::optional<int> sole_remote_holder(std::uint64_t marks) noexcept;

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

    // Of the marks, from the lowest bit: sharers, owners, and the sum of their ranks.
    static constexpr std::uint64_t remote_sharers = most_remote_ranks;
    static constexpr std::uint64_t one_remote_owner = remote_sharers + 1;
    static constexpr std::uint64_t remote_owners = remote_sharers * one_remote_owner;
    static constexpr std::uint64_t one_remote_rank = remote_owners + one_remote_owner;

    [[nodiscard]] bool has_marks(std::uint64_t of) const noexcept {
        return (marks_.load() & of) != 0;
    }
    /// Whether an exclusive claim that has been overtaken is kept out anyway.
    [[nodiscard]] bool has_earlier_sharers() const noexcept {
        return earlier_sharers_.load() > 0 ||
               (overtakings_.load() != 0 && has_marks(remote_sharers));
    }
    static constexpr Batch batch_of(State state) noexcept { return state / one_batch; }
    static constexpr State admitting_waiters(State state) noexcept {
        return (state & ~waiters) + (state & waiters) / one_waiter + one_batch;
    }

    std::atomic<State> state_{0};
    std::atomic<std::uint32_t> next_ticket_{0};
    std::atomic<std::uint32_t> serving_{0};
    std::atomic<std::uint64_t> marks_{0};
    std::atomic<std::uint32_t> overtakings_{0};  ///< of the exclusive claim that is next
    std::atomic<std::int32_t> earlier_sharers_{
        0};  ///< below the truth for a moment after an overtaking
};

}  // namespace farside::osc
