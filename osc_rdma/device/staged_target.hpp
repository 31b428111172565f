#pragma once

#include "osc_rdma/device/staging.hpp"
#include "osc_rdma/direct/direct.hpp"
#include "osc_rdma/message/decoder.hpp"

namespace farside::osc {

/// Carries out records on target memory of which any part may be a device's. An accumulate reads,
/// reduces on the CPU and writes back. On a device that is atomic because only the owner does it,
/// with its engine's lock, and through one queue.
class StagedTarget {
public:
    /// Offsets count from `base`. With no `regions`, all the memory is the host's.
    StagedTarget(Staging& staging, std::byte* base, Regions* regions) noexcept
        : staging_(staging), base_(base), regions_(regions) {}

    /// `old` gets what the record fetches. Writes to a device have only started.
    void apply(const wire::Decoded& record, std::byte* old, AccumulateGuard& guard);

private:
    void for_each_piece(const Run& run, auto visit);
    void read(std::byte* packed, const Run& run);
    void write(const Run& run, const std::byte* packed);

    Staging& staging_;
    std::byte* base_;
    Regions* regions_;
    Bytes values_;
};

}  // namespace farside::osc
