#pragma once

// The one header of the engine's that a host includes. It needs none of the engine's symbols.

#include <atomic>
#include <chrono>

#include "mca/datatype/copy.hpp"
#include "mca/datatype/reduce.hpp"
#include "mca/osc.hpp"
#include "mca/tally.hpp"
#include "opal/backoff.hpp"

namespace farside::osc {

/// Makes every accumulate on one rank's memory atomic with every other, whoever applies it.
/// Holders do a bounded amount of arithmetic, and nothing else.
class AccumulateLock {
public:
    static constexpr std::size_t max_bytes = std::size_t{64} << 10U;
    /// ThreadSanitizer can't know that a read which raced is thrown away.
#ifdef __SANITIZE_THREAD__
    static constexpr bool allows_snapshots = false;
#else
    static constexpr bool allows_snapshots = true;
#endif

    [[nodiscard]] bool is_held() const noexcept { return held_.load(std::memory_order_relaxed); }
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
    std::atomic<bool> held_{false};
    alignas(sizeof(std::uint64_t)) std::atomic<std::uint32_t> version_{0};  ///< counts releases
};

/// How an operation gets to a rank at the moment.
enum class Reach : std::uint8_t {
    closed,    ///< there is no epoch, or the rank hasn't been touched in it
    direct,    ///< by load and store
    indirect,  ///< through a Conversation
};

/// One rank's part of a window. Only `reach` changes after creation.
struct Site {
    /// Where the target lies in the memory; of length 0 unless it is dense and in range.
    [[nodiscard, gnu::always_inline]] Run locate(const Target& target) const noexcept {
        std::int64_t length = 0;
        std::int64_t offset = 0;
        if (!target.type->dense() ||
            __builtin_mul_overflow(static_cast<std::int64_t>(target.count),
                                   static_cast<std::int64_t>(target.type->size()), &length) ||
            __builtin_mul_overflow(target.displacement, std::int64_t{displacement_unit}, &offset) ||
            (length | offset) < 0 ||
            static_cast<std::uint64_t>(offset) + static_cast<std::uint64_t>(length) > size) {
            return {0, 0};
        }
        return {offset, static_cast<std::uint64_t>(length)};
    }

    std::byte* memory = nullptr;  ///< as mapped here
    std::uint64_t size = 0;
    AccumulateLock* lock = nullptr;  ///< null unless it can be mapped
    std::uint32_t displacement_unit = 1;
    std::atomic<Reach> reach{Reach::closed};
    bool mapped = false;  ///< `memory` and `lock` both
};

/// Dense operations on mapped memory in an open epoch, where local data is laid out as the
/// target's. Each `try_` returns false, having done nothing, for whatever is unusual or wrong.
///
/// The budget: no lock of the engine's, no allocation and no system call. A put, get or atomic
/// read has no locked instruction, an accumulate one, and a flush one if anything was stored.
class DirectPath {
public:
    /// `stores_unseen`: the program itself, or other threads, may store to other ranks' memory.
    DirectPath(std::span<const Site> sites, Tally& tally, const ReducerTable& reducers,
               bool stores_unseen) noexcept
        : sites_(sites.data()),
          size_(sites.size()),
          tally_(tally),
          reducers_(reducers),
          stores_unseen_(stores_unseen) {}

    [[nodiscard, gnu::always_inline]] bool try_put(const void* origin,
                                                   const Target& target) noexcept {
        const Place to = find(target);
        if (to.size == 0) return false;
        note_store();
        tally_.count(Kind::put, Path::load_store, to.size);
        copy_bytes(to.address, static_cast<const std::byte*>(origin), to.size);
        return true;
    }

    [[nodiscard, gnu::always_inline]] bool try_get(void* result, const Target& target) noexcept {
        const Place from = find(target);
        if (from.size == 0) return false;
        tally_.count(Kind::get, Path::load_store, from.size);
        copy_bytes(static_cast<std::byte*>(result), from.address, from.size);
        return true;
    }

    [[nodiscard, gnu::always_inline]] bool try_accumulate(const void* origin, const Target& target,
                                                          Op op) noexcept {
        return op != Op::no_op &&
               try_atomically(Kind::accumulate, target, op,
                              [&](const Place& at) { reduce(op, *target.type, at, origin); });
    }

    [[nodiscard, gnu::always_inline]] bool try_get_accumulate(Kind kind, const void* origin,
                                                              void* result, const Target& target,
                                                              Op op) noexcept {
        if (op == Op::no_op && try_snapshot(kind, result, target)) return true;
        const auto fetch_and_reduce = [&](const Place& at) __attribute__((always_inline)) {
            copy_bytes(static_cast<std::byte*>(result), at.address, at.size);
            if (op != Op::no_op) reduce(op, *target.type, at, origin);
        };
        return origin != result && try_atomically(kind, target, op, fetch_and_reduce);
    }

    [[nodiscard, gnu::always_inline]] bool try_compare_and_swap(const void* origin,
                                                                const void* expected, void* result,
                                                                const Target& target) noexcept {
        return target.type->comparable() &&
               try_atomically(Kind::compare_and_swap, target, Op::replace, [&](const Place& at) {
                   note_store();
                   swap_if_equal(at.address, origin, expected, result, at.size);
               });
    }

    // These two serve for a local flush too.
    [[nodiscard, gnu::always_inline]] bool try_flush(int rank) noexcept {
        return site_with(Reach::direct, rank) && !nic_atomics_ && try_finish_flush();
    }
    [[nodiscard, gnu::always_inline]] bool try_flush_all() noexcept {
        return nothing_indirect_.load(std::memory_order_acquire) && try_finish_flush();
    }

    /// Counts a call that programs spin on. Returns false when it is time to let other ranks'
    /// operations through, and until progress_made().
    [[nodiscard]] bool may_skip_progress() noexcept {
        const int left = skips_left_.load(std::memory_order_relaxed);
        if (left == 0) return false;
        skips_left_.store(left - 1, std::memory_order_relaxed);
        return true;
    }

    // The rest is for the engine.

    /// Null unless the window has that rank, and it is reached in that way.
    [[nodiscard]] const Site* site_with(Reach reach, int rank) const noexcept {
        if (static_cast<unsigned>(rank) >= size_) return nullptr;
        const Site& site = sites_[static_cast<unsigned>(rank)];
        return site.reach.load(std::memory_order_acquire) == reach ? &site : nullptr;
    }
    void progress_made() noexcept {
        skips_left_.store(skips_per_progress, std::memory_order_relaxed);
    }
    void note_store() noexcept { must_fence_.store(true, std::memory_order_relaxed); }
    void fence_stores() noexcept {
        memory_fence(std::memory_order_acq_rel);
        if (!must_fence_.load(std::memory_order_relaxed)) return;
        must_fence_.store(stores_unseen_, std::memory_order_relaxed);
        memory_fence(std::memory_order_seq_cst);
    }
    void allow_flushes(bool allowed) noexcept {
        passive_.store(allowed, std::memory_order_relaxed);
    }
    /// Says whether anything that went another way is left to complete or report.
    void note_indirect(bool any) noexcept {
        nothing_indirect_.store(!any, std::memory_order_release);
    }
    void leave_atomics_to_nic() noexcept { nic_atomics_ = true; }
    [[nodiscard]] bool nic_atomics() const noexcept { return nic_atomics_; }

private:
    static constexpr int skips_per_progress = 256;

    /// Target memory, or none if `size` is 0.
    struct Place {
        std::byte* address = nullptr;
        std::size_t size = 0;
        AccumulateLock* lock = nullptr;
    };

    [[nodiscard, gnu::always_inline]] Place find(const Target& target) const noexcept {
        const Site* site = site_with(Reach::direct, target.rank);
        if (!site) return {};
        const Run run = site->locate(target);
        return {site->memory + run.offset, run.length, site->lock};
    }

    /// An atomic read that leaves the lock to others: it is good if no accumulate ran meanwhile.
    /// If one did, `result` is to be fetched again.
    [[gnu::always_inline]] bool try_snapshot(Kind kind, void* result,
                                             const Target& target) noexcept {
        if (!AccumulateLock::allows_snapshots || nic_atomics_ || !target.type->allows(Op::no_op))
            return false;
        const Place from = find(target);
        if (from.size == 0) return false;
        const std::uint32_t version = from.lock->version();
        copy_bytes(static_cast<std::byte*>(result), from.address, from.size);
        if (!from.lock->unchanged_since(version)) return false;
        tally_.count(kind, Path::load_store, from.size);
        return true;
    }

    template <class Apply>
    [[gnu::always_inline]] bool try_atomically(Kind kind, const Target& target, Op op,
                                               Apply&& apply) noexcept {
        if (nic_atomics_ || !target.type->allows(op)) return false;
        const Place at = find(target);
        if (at.size == 0 || at.size > AccumulateLock::max_bytes || !at.lock->try_lock())
            return false;
        apply(at);
        at.lock->unlock();
        tally_.count(kind, Path::load_store, at.size);
        return true;
    }

    [[gnu::always_inline]] void reduce(Op op, const Datatype& type, const Place& at,
                                       const void* operands) noexcept {
        note_store();
        const Element element = type.element();
        // Counters and sums are most of what programs accumulate one at a time.
        if (op == Op::sum && at.size == sizeof(std::uint64_t)) {
            if (element == Element::float64) return add<double>(at.address, operands);
            if (element == Element::int64 || element == Element::uint64)
                return add<std::uint64_t>(at.address, operands);
        }
        reducers_[static_cast<std::size_t>(op)][static_cast<std::size_t>(element)].dense(
            at.address, static_cast<const std::byte*>(operands), at.size);
    }

    template <class Number>
    static void add(std::byte* target, const void* operand) noexcept {
        store(target, load<Number>(target) + load<Number>(operand));
    }

    [[gnu::always_inline]] bool try_finish_flush() noexcept {
        if (!passive_.load(std::memory_order_relaxed) || !may_skip_progress()) return false;
        fence_stores();
        return true;
    }

    const Site* sites_;
    const unsigned size_;
    Tally& tally_;
    const ReducerTable& reducers_;
    const bool stores_unseen_;
    bool nic_atomics_ = false;
    std::atomic<bool> passive_{false};
    std::atomic<bool> nothing_indirect_{true};
    std::atomic<bool> must_fence_{true};
    std::atomic<int> skips_left_{skips_per_progress};
};

}  // namespace farside::osc
