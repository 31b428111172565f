#pragma once

#include "osc_rdma/sync/epochs.hpp"

namespace farside::osc {

/// Finds the counters of notified access, this rank's and the others'. Calls take the engine's
/// lock themselves, where they need it.
class Notifications {
public:
    Notifications(PeerTable& peers, OwnMemory& memory, Dispatcher& dispatcher) noexcept
        : peers_(peers), memory_(memory), dispatcher_(dispatcher) {}

    /// Collective.
    void set_count(int count, Epochs& epochs);
    int count_at(int rank);
    /// Refuses an index that `rank` doesn't have. Returns the counter if this process can map it.
    SharedCount* find(int rank, int index) {
        if (index < 0 || index >= count_at(rank)) [[unlikely]] {
            fail(Status::bad_argument, "there is no notification counter ", index, ": rank ", rank,
                 " has ", count_at(rank), ". See MPIX_Win_set_num_notify.");
        }
        const std::span<SharedCount> counters = peers_.peek(rank).counters;
        return counters.empty() ? nullptr : &counters[index];
    }

private:
    PeerTable& peers_;
    OwnMemory& memory_;
    Dispatcher& dispatcher_;
    bool has_counters_ = false;
};

}  // namespace farside::osc
