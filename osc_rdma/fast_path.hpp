#pragma once

#include <span>

#include "opal/backoff.hpp"
#include "opal/progress.hpp"
#include "osc_rdma/copy.hpp"
#include "osc_rdma/member.hpp"
#include "osc_rdma/reduce.hpp"
#include "osc_rdma/tally.hpp"
#include "osc_rdma/wire.hpp"

namespace farside::osc {

class Epochs;

/// `result` may be where `value` or `expected` is.
template <class Word>
void swap_word_if_equal(std::byte* target, const void* value, const void* expected,
                        void* result) noexcept {
    const auto old = load<Word>(target);
    if (old == load<Word>(expected)) store(target, load<Word>(value));
    store(result, old);
}

/// The same for any size up to wire::max_compare_bytes.
inline void swap_if_equal(std::byte* target, const void* value, const void* expected, void* result,
                          std::size_t size) noexcept {
    if (size == 8) return swap_word_if_equal<std::uint64_t>(target, value, expected, result);
    if (size == 4) return swap_word_if_equal<std::uint32_t>(target, value, expected, result);
    std::array<std::byte, wire::max_compare_bytes> old;
    std::memcpy(old.data(), target, size);
    if (std::memcmp(old.data(), expected, size) == 0) std::memmove(target, value, size);
    std::memcpy(result, old.data(), size);
}

/// Dense operations on mapped memory in an open epoch, where local data is laid out as the
/// target's. It is all inline and needs no symbol of the engine's, so that a host can have it in
/// its own entry points. Each `try_` returns false, having done nothing, for whatever is unusual or
/// wrong.
///
/// The budget: no lock of the engine's, no allocation and no system call. A put, get or atomic
/// read has no locked instruction, an accumulate one, and a flush one if anything was stored.
class FastPath {
public:
    /// `stores_unseen`: the program itself, or other threads, may store to other ranks' memory.
    FastPath(std::span<const Member> members, Progress& progress, Tally& tally,
             const ReducerTable& reducers, bool stores_unseen) noexcept
        : members_(members.data()),
          size_(members.size()),
          progress_(progress),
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

    /// `result` must not overlap `origin`.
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

    /// Serves for a local flush too.
    [[nodiscard, gnu::always_inline]] bool try_flush(int rank) noexcept {
        return direct_member(rank) && !nic_atomics && try_finish_flush();
    }
    [[nodiscard, gnu::always_inline]] bool try_flush_all() noexcept {
        return nothing_indirect.load(std::memory_order_acquire) && try_finish_flush();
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

    /// Null unless the window has that rank, and it is reached in that way.
    [[nodiscard]] const Member* member_with(Reach reach, int rank) const noexcept {
        if (static_cast<unsigned>(rank) >= size_) return nullptr;
        const Member& member = members_[static_cast<unsigned>(rank)];
        return member.reach.load(std::memory_order_acquire) == reach ? &member : nullptr;
    }
    [[nodiscard]] const Member* direct_member(int rank) const noexcept {
        return member_with(Reach::direct, rank);
    }

    /// Where the target lies in the member's memory; of length 0 unless it is dense and in range.
    [[nodiscard, gnu::always_inline]] static Run locate(const Member& member,
                                                        const Target& target) noexcept {
        std::int64_t size = 0;
        std::int64_t offset = 0;
        if (!target.type->dense() ||
            __builtin_mul_overflow(static_cast<std::int64_t>(target.count),
                                   static_cast<std::int64_t>(target.type->size()), &size) ||
            __builtin_mul_overflow(target.displacement, std::int64_t{member.displacement_unit},
                                   &offset) ||
            (size | offset) < 0 ||
            static_cast<std::uint64_t>(offset) + static_cast<std::uint64_t>(size) > member.size) {
            return {0, 0};
        }
        return {offset, static_cast<std::uint64_t>(size)};
    }

    Epochs* epochs = nullptr;                  ///< for LockPath
    bool nic_atomics = false;                  ///< accumulates go through the NIC
    std::atomic<bool> passive{false};          ///< the epoch is one that allows flushes
    std::atomic<bool> nothing_indirect{true};  ///< is left to complete or report

private:
    friend class BatchPath;
    friend class LockPath;

    static constexpr int skips_per_progress = 256;

    /// Target memory, or none if `size` is 0.
    struct Place {
        std::byte* address = nullptr;
        std::size_t size = 0;
        ControlBlock* control = nullptr;
    };

    [[nodiscard, gnu::always_inline]] Place find(const Target& target) const noexcept {
        const Member* member = direct_member(target.rank);
        if (!member) return {};
        const Run run = locate(*member, target);
        return {member->memory + run.offset, run.length, member->control};
    }

    /// An atomic read that leaves the lock to others: it is good if no accumulate ran meanwhile.
    /// If one did, `result` is to be fetched again.
    [[gnu::always_inline]] bool try_snapshot(Kind kind, void* result,
                                             const Target& target) noexcept {
        if (!optimistic_reads || nic_atomics || !target.type->allows(Op::no_op)) return false;
        const Place from = find(target);
        if (from.size == 0) return false;
        const AccumulateLock& lock = from.control->accumulate_lock;
        const std::uint32_t version = lock.version();
        copy_bytes(static_cast<std::byte*>(result), from.address, from.size);
        if (!lock.unchanged_since(version)) return false;
        tally_.count(kind, Path::load_store, from.size);
        return true;
    }

    template <class Apply>
    [[gnu::always_inline]] bool try_atomically(Kind kind, const Target& target, Op op,
                                               Apply&& apply) noexcept {
        if (nic_atomics || !target.type->allows(op)) return false;
        const Place at = find(target);
        if (at.size == 0 || at.size > wire::max_run_bytes ||
            !at.control->accumulate_lock.try_lock())
            return false;
        apply(at);
        at.control->accumulate_lock.unlock();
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
        if (!passive.load(std::memory_order_relaxed) || !may_skip_progress()) return false;
        fence_stores();
        return true;
    }

    const Member* members_;
    const unsigned size_;
    Progress& progress_;  ///< the engine's lock, for the friends
    Tally& tally_;
    const ReducerTable& reducers_;
    const bool stores_unseen_;
    std::atomic<bool> must_fence_{true};
    std::atomic<int> skips_left_{skips_per_progress};
};

}  // namespace farside::osc
