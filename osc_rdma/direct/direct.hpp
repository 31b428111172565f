#pragma once

// Operations on memory that this process can load and store: its own, for another rank or for
// itself, or another's that it has mapped.

#include "mca/datatype/copy.hpp"
#include "mca/datatype/reduce.hpp"
#include "osc_rdma/direct/direct_path.hpp"
#include "osc_rdma/operation.hpp"
#include "osc_rdma/window/own_memory.hpp"

namespace farside::osc {

/// Holds accumulate locks until the end of its scope.
class AccumulateGuard : NonMovable {
public:
    /// take() throws if it has to wait, and one of `memory`'s neighbours has died.
    AccumulateGuard(AccumulateLocks locks, const OwnMemory& memory) noexcept
        : locks_(locks), memory_(memory) {}
    ~AccumulateGuard() { drop(); }

    /// Gets the run's locks, and may let go of others.
    void take(const Run& run) {
        const AccumulateLocks::Set wanted = locks_.over(run);
        for (AccumulateLocks::Set left = wanted & ~held_; left != 0; left &= left - 1) {
            if (!locks_.lowest(left).try_lock()) [[unlikely]]
                return take_in_order(wanted);
            held_ |= left & -left;
        }
    }
    void drop() noexcept {
        for (; held_ != 0; held_ &= held_ - 1) locks_.lowest(held_).unlock();
    }

private:
    void take_in_order(AccumulateLocks::Set wanted);
    void wait_for(AccumulateLock& lock) const;

    AccumulateLocks locks_;
    const OwnMemory& memory_;
    AccumulateLocks::Set held_ = 0;
};

inline void read_run(std::byte* packed, const std::byte* base, const Run& run) noexcept {
    run.count == 1 ? copy_bytes(packed, displaced(base, run.offset), run.length)
                   : gather(packed, base, run);
}

inline void write_run(std::byte* base, const Run& run, const std::byte* packed) noexcept {
    run.count == 1 ? copy_bytes(displaced(base, run.offset), packed, run.length)
                   : scatter(base, run, packed);
}

inline void reduce_run(const Reducer& reducer, std::byte* base, const Run& run,
                       const std::byte* operands) noexcept {
    run.count == 1 ? reducer.dense(displaced(base, run.offset), operands, run.length)
                   : reducer.strided(base, run, operands);
}

/// Carries out an operation of any shape on memory that is here, where offsets count from `memory`.
/// It doesn't need the engine's lock.
void perform_directly(const Operation& operation, std::byte* memory, AccumulateLocks locks,
                      const OwnMemory& own);

}  // namespace farside::osc
