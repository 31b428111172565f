#include "osc_rdma/window/notifications.hpp"

namespace farside::osc {

void Notifications::set_count(int count, Epochs& epochs) {
    std::vector<Counters> ranks(members_.size());
    const auto guard = board_.enter(Call::set_num_notify);
    epochs.quiesce();
    std::exception_ptr failure;
    try {
        memory_.replace_counters(count);
    } catch (const Error&) {
        failure = std::current_exception();  // but the others are waiting
    }
    epochs.quiesce();

    ranks_ = std::move(ranks);
    for (int rank = 0; rank < members_.size(); ++rank) {
        const ControlBlock* control = members_.control(rank);
        if (!control) continue;
        if (rank == members_.self()) {
            ranks_[rank].counters = memory_.counters().data();
        } else if (control->notify_counters) {
            ranks_[rank].counters = reinterpret_cast<SharedCount*>(
                memory_.map(control->notify_counters, control->notify_count * sizeof(SharedCount)));
        }
        ranks_[rank].count = control->notify_count;
    }
    if (failure) std::rethrow_exception(failure);
}

int Notifications::count_at(int rank) {
    members_.check(rank);
    if (ranks_.empty()) return 0;
    std::atomic<int>& count = ranks_[rank].count;
    if (count.load(std::memory_order_relaxed) == unknown) [[unlikely]] {
        count = board_.locked(Call::get_num_notify,
                              [&] { return board_.with(rank).ask_notify_count(); });
    }
    return count.load(std::memory_order_relaxed);
}

}  // namespace farside::osc
