#pragma once

// What makes every accumulate on a rank's memory atomic with every other, whoever applies it.

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <optional>

#include "mca/datatype/cursor.hpp"
#include "opal/backoff.hpp"
#include "opal/bytes.hpp"

namespace farside::osc {

/// Holders do a bounded amount of arithmetic, and nothing else.
class alignas(cache_line) AccumulateLock {
public:
    static constexpr std::size_t max_bytes = std::size_t{64} << 10U;
    /// ThreadSanitizer can't know that a read which raced is thrown away.
#ifdef __SANITIZE_THREAD__
    static constexpr bool allows_snapshots = false;
#else
    static constexpr bool allows_snapshots = true;
#endif

    [[nodiscard]] bool is_held() const noexcept { return held_.load(); }
    [[nodiscard]] bool try_lock() noexcept {
        const bool taken = !held_.exchange(true, std::memory_order_acquire);
        memory_fence(std::memory_order_release);  // who sees the holder's stores sees it held
        return taken;
    }
    [[nodiscard, gnu::noinline, gnu::cold]] bool try_lock_at_leisure() noexcept {
        return retry_at_leisure([this] { return !is_held() && try_lock(); });
    }
    void unlock() noexcept {
        version_.store(version_.load(std::memory_order_relaxed) + 1, std::memory_order_release);
        held_.store(false, std::memory_order_release);
    }

    /// What was read between version() and a true unchanged_since() saw no accumulate.
    [[nodiscard]] std::uint32_t version() const noexcept { return version_.load(); }
    [[nodiscard]] bool unchanged_since(std::uint32_t earlier) const noexcept {
        memory_fence(std::memory_order_acquire);
        return !is_held() && version() == earlier;
    }

private:
    std::atomic<bool> held_{false};
    alignas(sizeof(std::uint64_t)) std::atomic<std::uint32_t> version_{0};  ///< counts releases
};

/// One rank's locks for one window. They take its stripes in turn, so that accumulates on distant
/// cells seldom meet.
class AccumulateLocks {
public:
    using Set = std::uint64_t;  ///< a bit for each lock

    /// A power of two.
    static unsigned count_for(std::uint64_t window_size) noexcept {
        const std::uint64_t stripes = (std::max<std::uint64_t>(window_size, 1) - 1) / stripe + 1;
        return std::bit_ceil(std::min<std::uint64_t>(stripes, most));
    }

    AccumulateLocks(AccumulateLock* first, unsigned count) noexcept
        : first_(first), last_(count - 1) {}

    /// The lock of all these bytes; null if they lie in several stripes.
    [[nodiscard]] AccumulateLock* only_one(std::uint64_t offset,
                                           std::uint64_t size) const noexcept {
        return offset % stripe + size <= stripe ? first_ + (offset / stripe & last_) : nullptr;
    }
    /// The locks of a run's bytes, and perhaps of its gaps.
    [[nodiscard]] Set over(const Run& run) const noexcept {
        if (run.count == 1) return over(run.offset, run.length);
        const std::int64_t reach = static_cast<std::int64_t>(run.count - 1) * run.stride;
        if (run.count > most / 4)
            return over(run.offset + std::min<std::int64_t>(reach, 0),
                        std::abs(reach) + run.length);
        Set set = 0;
        for (std::uint64_t block = 0; block < run.count; ++block)
            set |= over(run.offset + block * run.stride, run.length);
        return set;
    }
    /// `set` must not be empty.
    [[nodiscard]] AccumulateLock& lowest(Set set) const noexcept {
        return first_[std::countr_zero(set)];
    }

    /// Grows with each release of any of them. Nothing while one is held.
    [[nodiscard]] std::optional<std::uint32_t> version(Set set) const noexcept {
        memory_fence(std::memory_order_acquire);
        std::uint32_t sum = 0;
        for (; set != 0; set &= set - 1) {
            if (lowest(set).is_held()) return std::nullopt;
            sum += lowest(set).version();
        }
        return sum;
    }

private:
    static constexpr std::uint64_t stripe = 8U << 10U;
    static constexpr unsigned most = 64;

    [[nodiscard]] Set over(std::uint64_t offset, std::uint64_t size) const noexcept {
        const Set all = ~Set{0} >> (most - 1 - last_);
        const std::uint64_t stripes = (offset % stripe + size + stripe - 1) / stripe;
        if (stripes > last_) return all;
        const Set ones = (Set{1} << stripes) - 1;
        const unsigned first = offset / stripe & last_;
        return (ones << first | ones >> 1U >> (last_ - first)) & all;
    }

    AccumulateLock* first_;
    unsigned last_;
};

}  // namespace farside::osc
