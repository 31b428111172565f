#pragma once

#include <vector>

#include "osc_rdma/epochs.hpp"

namespace farside::osc {

/// The counters of notified access, this rank's and the others'. Calls take the engine's lock
/// themselves, where they need it.
class Notifications {
public:
    explicit Notifications(WindowState& window) noexcept : window_(window) {}

    /// Collective.
    void set_count(int count, Epochs& epochs);
    int count_at(int rank);

    /// Refuses an index that `rank` doesn't have. Returns the counter if this process can map it.
    Counter* find(int rank, int index) {
        if (index < 0 || index >= count_at(rank)) [[unlikely]]
            refuse_index(rank, index);
        Counter* counters = ranks_[rank].counters;
        return counters ? counters + index : nullptr;
    }

private:
    static constexpr int unknown = -1;
    struct Counters {
        Counter* counters = nullptr;
        std::atomic<int> count{unknown};
    };

    void replace_own(int count);
    [[noreturn]] void refuse_index(int rank, int index);

    WindowState& window_;
    std::vector<Counters> ranks_;  ///< empty until the window has counters
};

}  // namespace farside::osc
