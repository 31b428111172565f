#pragma once

#include "osc_rdma/sync/epochs.hpp"

namespace farside::osc {

/// Finds the counters of notified access, this rank's and the others'. Calls take the engine's
/// lock themselves, where they need it.
class Notifications {
public:
    Notifications(const Members& members, OwnMemory& memory, Switchboard& board) noexcept
        : members_(members), memory_(memory), board_(board) {}

    /// Collective.
    void set_count(int count, Epochs& epochs);
    int count_at(int rank);
    /// Refuses an index that `rank` doesn't have. Returns the counter if this process can map it.
    SharedCount* find(int rank, int index) {
        if (index < 0 || index >= count_at(rank)) [[unlikely]] {
            fail(Status::bad_argument, "there is no notification counter ", index, ": rank ", rank,
                 " has ", count_at(rank), ". See MPIX_Win_set_num_notify.");
        }
        SharedCount* counters = ranks_[rank].counters;
        return counters ? counters + index : nullptr;
    }

private:
    static constexpr int unknown = -1;

    struct Counters {
        SharedCount* counters = nullptr;
        std::atomic<int> count{unknown};
    };

    const Members& members_;
    OwnMemory& memory_;
    Switchboard& board_;
    std::vector<Counters> ranks_;  ///< empty until the window has counters
};

}  // namespace farside::osc
