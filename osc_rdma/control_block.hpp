#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>

#include "mca/shared_memory.hpp"
#include "opal/backoff.hpp"
#include "opal/bytes.hpp"
#include "osc_rdma/window_lock.hpp"

namespace farside::osc {

using Counter = std::atomic<std::uint64_t>;

/// ThreadSanitizer can't know that a read which raced is thrown away.
#ifdef __SANITIZE_THREAD__
inline constexpr bool optimistic_reads = false;
#else
inline constexpr bool optimistic_reads = true;
#endif

/// Makes every accumulate on one rank's memory atomic with every other, whoever applies it.
/// Holders do a bounded amount of arithmetic, and nothing else.
class AccumulateLock {
public:
    /// Throws if the holder hasn't let go within `patience`, unless that is 0.
    void lock(std::chrono::seconds patience) {
        if (!try_lock()) [[unlikely]]
            wait(patience);
    }
    [[nodiscard]] bool try_lock() noexcept {
        const bool taken = !held_.exchange(true, std::memory_order_acquire);
        memory_fence(std::memory_order_release);  // who sees the holder's stores sees it held
        return taken;
    }
    void unlock() noexcept {
        version_.store(version_.load(std::memory_order_relaxed) + 1, std::memory_order_release);
        held_.store(false, std::memory_order_release);
    }

    /// What was read between version() and a true unchanged_since() saw no accumulate.
    [[nodiscard]] std::uint32_t version() const noexcept { return version_.load(); }
    [[nodiscard]] bool unchanged_since(std::uint32_t earlier) const noexcept {
        memory_fence(std::memory_order_acquire);
        return !held_.load() && version() == earlier;
    }

private:
    void wait(std::chrono::seconds patience);

    std::atomic<bool> held_{false};
    alignas(sizeof(std::uint64_t)) std::atomic<std::uint32_t> version_{0};  ///< counts releases
};

/// One rank's synchronisation state for one window. Ranks that can map it act on it themselves;
/// for the others, its owner does the same things when their messages arrive. Each part has its
/// own cache line, so that polling one doesn't disturb the users of another.
class ControlBlock {
public:
    static constexpr unsigned max_barrier_rounds = 32;

    static std::size_t size_for(int ranks) noexcept {
        return sizeof(ControlBlock) + words_for(ranks) * sizeof(Counter);
    }
    /// Needs size_for(ranks) bytes.
    explicit ControlBlock(int ranks) noexcept {
        std::uninitialized_value_construct_n(posts(), words_for(ranks));
    }

    /// Each MPI_Win_post by `target` flips a bit, which saves the reader from writing to clear it.
    void flip_post(int target) noexcept { posts()[target / 64].fetch_xor(bit(target)); }
    [[nodiscard]] bool post_parity(int target) noexcept {
        return (posts()[target / 64].load(std::memory_order_acquire) & bit(target)) != 0;
    }

    alignas(cache_line) AccumulateLock accumulate_lock;
    alignas(cache_line) WindowLock lock;
    /// Changed only between two barriers.
    alignas(cache_line) SharedAddress notify_counters;
    int notify_count = 0;
    alignas(cache_line) Counter completes{0};
    /// How often this rank's partner in each round has signalled.
    alignas(cache_line) std::array<Counter, max_barrier_rounds> barrier{};

private:
    static std::size_t words_for(int ranks) noexcept { return (ranks + std::size_t{63}) / 64; }
    static std::uint64_t bit(int rank) noexcept { return std::uint64_t{1} << (rank % 64); }
    Counter* posts() noexcept { return reinterpret_cast<Counter*>(this + 1); }
};

}  // namespace farside::osc
