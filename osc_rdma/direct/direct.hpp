#pragma once

// Operations on memory that this process can load and store: its own, for another rank or for
// itself, or another's that it has mapped.

#include <chrono>

#include "mca/datatype/copy.hpp"
#include "mca/datatype/reduce.hpp"
#include "osc_rdma/direct/direct_path.hpp"
#include "osc_rdma/operation.hpp"

namespace farside::osc {

/// Holds an AccumulateLock from the first take() to the end of its scope.
class AccumulateGuard : Pinned {
public:
    /// take() throws if the holder hasn't let go within `patience`, unless that is 0.
    AccumulateGuard(AccumulateLock& lock, std::chrono::seconds patience) noexcept
        : lock_(lock), patience_(patience) {}
    ~AccumulateGuard() { drop(); }

    void take() {
        if (!held_ && !lock_.try_lock()) [[unlikely]]
            wait();
        held_ = true;
    }
    void drop() noexcept {
        if (std::exchange(held_, false)) lock_.unlock();
    }

private:
    void wait();

    AccumulateLock& lock_;
    std::chrono::seconds patience_;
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

/// Carries out an operation of any shape on a site whose memory is here. Needs no lock.
void perform_directly(const Operation& operation, const Site& site, std::chrono::seconds patience);

}  // namespace farside::osc
