#pragma once

// Operations on memory that this process can load and store: its own, for another rank or for
// itself, or another's that it has mapped.

#include <chrono>

#include "osc_rdma/control_block.hpp"
#include "osc_rdma/copy.hpp"
#include "osc_rdma/operation.hpp"
#include "osc_rdma/reduce.hpp"

namespace farside::osc {

/// Holds an AccumulateLock from the first take() to the end of its scope.
class AccumulateGuard {
public:
    AccumulateGuard(ControlBlock& control, const Engine& engine) noexcept
        : lock_(control.accumulate_lock), engine_(engine) {}
    AccumulateGuard(const AccumulateGuard&) = delete;
    AccumulateGuard& operator=(const AccumulateGuard&) = delete;
    ~AccumulateGuard() { drop(); }

    void take() {
        if (held_) return;
        lock_.lock(engine_.settings().peer_timeout);
        held_ = true;
    }
    void drop() noexcept {
        if (std::exchange(held_, false)) lock_.unlock();
    }

private:
    AccumulateLock& lock_;
    const Engine& engine_;
    bool held_ = false;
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

/// Carries out an operation of any shape on a member whose memory is here. Needs no lock.
void perform_directly(const Operation& operation, const Member& member, const Engine& engine);

}  // namespace farside::osc
