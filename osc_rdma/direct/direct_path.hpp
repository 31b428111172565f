#pragma once

// The one header of the engine's that a host includes. It needs none of the engine's symbols.

#include <atomic>
#include <memory>

#include "mca/accelerator/driver_watch.hpp"
#include "mca/counters.hpp"
#include "mca/datatype/copy.hpp"
#include "mca/datatype/reduce.hpp"
#include "mca/osc.hpp"
#include "osc_rdma/direct/accumulate_locks.hpp"
#include "osc_rdma/direct/directory.hpp"

namespace farside::osc {

/// How an operation gets to a rank at the moment.
enum class Reach : std::uint8_t {
    closed,    ///< there is no epoch, or the rank hasn't been touched in it
    indirect,  ///< through a PeerTraffic
    attached,  ///< by load and store if its Directory has the memory; nothing else is unfinished
    direct,    ///< by load and store
};

/// One rank's part of a window, as load and store needs it. Only `reach` changes while it is open.
struct TargetSegment {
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

    [[nodiscard]] AccumulateLocks locks() const noexcept { return {first_lock, lock_count}; }

    std::byte* memory = nullptr;  ///< as mapped here
    std::uint64_t size = 0;
    AccumulateLock* first_lock = nullptr;  ///< null unless it can be mapped
    std::uint32_t displacement_unit = 1;
    std::atomic<Reach> reach{Reach::closed};
    bool mapped = false;  ///< `memory` and the locks both
    std::uint8_t lock_count = 1;
    std::unique_ptr<DirectoryView> directory;  ///< in a dynamic window, before it is `attached`
    std::span<std::atomic<std::uint64_t>> counters;  ///< of notified access, if they can be mapped
};

/// What the caller knows of an operation's own buffers.
enum class Buffers : std::uint8_t { unknown, on_host };

/// Dense operations on mapped memory in an open epoch, where local data is laid out as the
/// target's. Each `try_` returns false, having done nothing, for whatever is unusual or wrong.
///
/// The budget: no lock of the engine's, no allocation and no system call. A put, get or atomic
/// read has no locked instruction, an accumulate one, and a flush one if anything was stored.
/// None writes anything that another thread's does, but the target and its lock.
class DirectPath {
public:
    /// `stores_unseen`: the program itself, or other threads, may store to other ranks' memory.
    DirectPath(std::span<const std::atomic<TargetSegment*>> segments, Counters& counters,
               const ReducerTable& reducers, bool stores_unseen) noexcept
        : segments_(segments.data()),
          size_(segments.size()),
          counters_(counters),
          reducers_(reducers),
          stores_unseen_(stores_unseen) {}

    template <Buffers Known = Buffers::unknown>
    [[nodiscard, gnu::always_inline]] bool try_put(const void* origin,
                                                   const Target& target) noexcept {
        const Place to = find<Known>(target);
        if (to.size == 0) return false;
        note_store();
        counters_.count(Kind::put, Path::load_store, to.size);
        copy_bytes(to.address, static_cast<const std::byte*>(origin), to.size);
        return true;
    }

    [[nodiscard, gnu::always_inline]] bool try_put_notify(const void* origin, const Target& target,
                                                          int index) noexcept {
        if (!has_rank(target.rank)) return false;
        const auto counters = segment(target.rank).counters;
        if (static_cast<unsigned>(index) >= counters.size() || !try_put(origin, target))
            return false;
        counters[index].fetch_add(1);
        return true;
    }

    template <Buffers Known = Buffers::unknown>
    [[nodiscard, gnu::always_inline]] bool try_get(void* result, const Target& target) noexcept {
        const Place from = find<Known>(target);
        if (from.size == 0) return false;
        counters_.count(Kind::get, Path::load_store, from.size);
        copy_bytes(static_cast<std::byte*>(result), from.address, from.size);
        return true;
    }

    template <Buffers Known = Buffers::unknown>
    [[nodiscard, gnu::always_inline]] bool try_accumulate(const void* origin, const Target& target,
                                                          Op op) noexcept {
        return op != Op::no_op &&
               try_atomically<Known>(Kind::accumulate, target, op, [&](const Place& at) {
                   reduce(op, *target.type, at, origin);
               });
    }

    template <Buffers Known = Buffers::unknown>
    [[nodiscard, gnu::always_inline]] bool try_get_accumulate(Kind kind, const void* origin,
                                                              void* result, const Target& target,
                                                              Op op) noexcept {
        if (op == Op::no_op && try_snapshot<Known>(kind, result, target)) return true;
        const auto fetch_and_reduce = [&](const Place& at) __attribute__((always_inline)) {
            copy_bytes(static_cast<std::byte*>(result), at.address, at.size);
            if (op != Op::no_op) reduce(op, *target.type, at, origin);
        };
        return origin != result && try_atomically<Known>(kind, target, op, fetch_and_reduce);
    }

    template <Buffers Known = Buffers::unknown>
    [[nodiscard, gnu::always_inline]] bool try_compare_and_swap(const void* origin,
                                                                const void* expected, void* result,
                                                                const Target& target) noexcept {
        return target.type->comparable() &&
               try_atomically<Known>(
                   Kind::compare_and_swap, target, Op::replace, [&](const Place& at) {
                       note_store();
                       swap_if_equal(at.address, origin, expected, result, at.size);
                   });
    }

    // These two serve for a local flush too.
    [[nodiscard, gnu::always_inline]] bool try_flush(int rank) noexcept {
        return has_rank(rank) && reach_of(segment(rank)) >= Reach::attached && !nic_atomics_ &&
               try_finish_flush();
    }
    [[nodiscard, gnu::always_inline]] bool try_flush_all() noexcept {
        return nothing_indirect_.load(std::memory_order_acquire) && try_finish_flush();
    }

    /// Counts a call that programs spin on. Returns false when it is time to ask
    /// progress_is_due().
    [[nodiscard]] bool may_skip_progress() noexcept {
        unsigned& skips = counters_.own().skips_left;
        const unsigned left = read(skips);
        if (left == 0) return false;
        write(skips, left - 1);
        return true;
    }

    // The rest is for the engine.

    /// Null unless the window has that rank, and it is reached in that way.
    [[nodiscard, gnu::always_inline]] const TargetSegment* segment_with(Reach reach,
                                                                        int rank) const noexcept {
        const TargetSegment* found = has_rank(rank) ? &segment(rank) : nullptr;
        return found && reach_of(*found) == reach ? found : nullptr;
    }
    /// Whether a call that programs spin on should let other ranks' operations through, and the
    /// MPI's. progress_made() must then follow.
    [[nodiscard]] bool progress_is_due() noexcept {
        if (may_skip_progress()) return false;
        Counters::PerThread& own = counters_.own();
        const unsigned later = read(own.skips_later);
        if (later == 0 || read(own.clock) != coarse_clock()) return true;
        allow_skips(own, later - 1);
        return false;
    }
    /// While calls come fast, progress comes ever more seldom, unless it finds work. Once a tick of
    /// the clock has passed, it comes at every call again.
    void progress_made(bool found_work) noexcept {
        Counters::PerThread& own = counters_.own();
        const unsigned now = coarse_clock();
        const unsigned most = now != read(own.clock) ? 0 : found_work ? few_skips : most_skips;
        write(own.clock, now);
        write(own.skips_allowed, std::min(2 * read(own.skips_allowed) + 1, most));
        allow_skips(own, read(own.skips_allowed));
    }
    /// As `stores_unseen`, from now on.
    void expect_unseen_stores() noexcept { stores_unseen_ = must_fence_ = true; }
    void note_store() noexcept {
        if (!stores_unseen_) must_fence_ = true;
    }
    void fence_stores() noexcept {
        memory_fence(std::memory_order_acq_rel);
        if (!must_fence_) return;
        if (!stores_unseen_) must_fence_ = false;
        memory_fence(std::memory_order_seq_cst);
    }
    void allow_flushes(bool allowed) noexcept {
        passive_.store(allowed, std::memory_order_relaxed);
    }
    /// Says whether anything that went another way is left to complete or report.
    void note_indirect(bool any) noexcept {
        nothing_indirect_.store(!any, std::memory_order_release);
    }
    /// Whether a buffer could be a GPU's memory.
    [[nodiscard, gnu::always_inline]] bool may_have_driver() const noexcept {
        return !drivers_.is_quiet();
    }
    accelerator::DriverWatch& driver_watch() noexcept { return drivers_; }
    void leave_atomics_to_nic() noexcept { nic_atomics_ = true; }
    [[nodiscard]] bool nic_atomics() const noexcept { return nic_atomics_; }

private:
    static constexpr unsigned skips_per_look = 32;
    static constexpr unsigned few_skips = 64;
    static constexpr unsigned most_skips = 4096;

    // Threads may share a sheet.
    static unsigned read(unsigned& word) noexcept {
        return std::atomic_ref(word).load(std::memory_order_relaxed);
    }
    static void write(unsigned& word, unsigned value) noexcept {
        std::atomic_ref(word).store(value, std::memory_order_relaxed);
    }
    static void allow_skips(Counters::PerThread& own, unsigned skips) noexcept {
        write(own.skips_left, std::min(skips, skips_per_look));
        write(own.skips_later, skips - std::min(skips, skips_per_look));
    }
    /// Moves every few milliseconds, and takes a few nanoseconds to read.
    static unsigned coarse_clock() noexcept {
        timespec now{};
        clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
        return static_cast<unsigned>(now.tv_sec + now.tv_nsec);
    }

    /// Target memory, or none if `size` is 0.
    struct Place {
        std::byte* address = nullptr;
        std::size_t size = 0;
        AccumulateLock* lock = nullptr;  ///< null if it needs several
    };

    [[nodiscard]] bool has_rank(int rank) const noexcept {
        return static_cast<unsigned>(rank) < size_;
    }
    [[nodiscard, gnu::always_inline]] const TargetSegment& segment(int rank) const noexcept {
        return *segments_[static_cast<unsigned>(rank)].load(std::memory_order_acquire);
    }
    [[nodiscard, gnu::always_inline]] static Reach reach_of(const TargetSegment& segment) noexcept {
        return segment.reach.load(std::memory_order_acquire);
    }

    template <Buffers Known>
    [[nodiscard, gnu::always_inline]] Place find(const Target& target) const noexcept {
        if (!has_rank(target.rank)) return {};
        const TargetSegment& there = segment(target.rank);
        const Reach reach = reach_of(there);
        if (reach < Reach::attached) return {};
        const Run run = there.locate(target);
        if (run.length == 0) return {};
        if (Known == Buffers::unknown && may_have_driver()) [[unlikely]]
            return {};
        std::byte* address = displaced(there.memory, run.offset);
        if (reach == Reach::attached) [[unlikely]] {
            address = there.directory->find(run.offset,
                                            run.offset + static_cast<std::int64_t>(run.length));
            if (!address) return {};
        }
        return {address, run.length, there.locks().only_one(run.offset, run.length)};
    }

    /// An atomic read that leaves the lock to others: it is good if no accumulate ran meanwhile.
    /// If one did, `result` is to be fetched again.
    template <Buffers Known>
    [[gnu::always_inline]] bool try_snapshot(Kind kind, void* result,
                                             const Target& target) noexcept {
        if (!AccumulateLock::allows_snapshots || nic_atomics_ || !target.type->allows(Op::no_op))
            return false;
        const Place from = find<Known>(target);
        if (from.size == 0 || !from.lock) return false;
        const std::uint32_t version = from.lock->version();
        copy_bytes(static_cast<std::byte*>(result), from.address, from.size);
        if (!from.lock->unchanged_since(version)) return false;
        counters_.count(kind, Path::load_store, from.size);
        return true;
    }

    template <Buffers Known, class Apply>
    [[gnu::always_inline]] bool try_atomically(Kind kind, const Target& target, Op op,
                                               Apply&& apply) noexcept {
        if (nic_atomics_ || !target.type->allows(op)) return false;
        const Place at = find<Known>(target);
        if (at.size == 0 || !at.lock) return false;
        prefetch_for_store(at.address);  // so that its miss overlaps the lock's
        if (!at.lock->try_lock() && !at.lock->try_lock_at_leisure()) return false;
        apply(at);
        at.lock->unlock();
        counters_.count(kind, Path::load_store, at.size);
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

    const std::atomic<TargetSegment*>* segments_;
    const unsigned size_;
    Counters& counters_;
    const ReducerTable& reducers_;
    accelerator::DriverWatch drivers_;
    bool stores_unseen_;
    bool nic_atomics_ = false;
    std::atomic<bool> passive_{false};
    std::atomic<bool> nothing_indirect_{true};
    bool must_fence_ = true;  ///< for ever, if `stores_unseen_`
};

}  // namespace farside::osc
