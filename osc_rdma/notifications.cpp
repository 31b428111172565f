#include "osc_rdma/notifications.hpp"

#include <exception>

namespace farside::osc {

void Notifications::set_count(int count, Epochs& epochs) {
    std::vector<Counters> ranks(window_.size());

    const auto guard = window_.engine.lock();
    epochs.quiesce();
    std::exception_ptr failure;
    try {
        replace_own(count);
    } catch (const Error&) {
        window_.engine.tally().count_error();
        failure = std::current_exception();  // but the others are waiting
    }
    epochs.quiesce();

    ranks_ = std::move(ranks);
    for (int rank = 0; rank < window_.size(); ++rank) {
        const ControlBlock* control = window_.members[rank].control;
        if (!control) continue;
        if (rank == window_.rank) {
            ranks_[rank].counters = window_.counters.data();
        } else if (control->notify_counters) {
            ranks_[rank].counters =
                reinterpret_cast<Counter*>(window_.arena->map(control->notify_counters));
        }
        ranks_[rank].count = control->notify_count;
    }
    if (failure) std::rethrow_exception(failure);
}

void Notifications::replace_own(int count) {
    if (count < 0)
        fail(Status::bad_argument, "a window can't have ", count, " notification counters.");
    Block block(window_.arena, count * sizeof(Counter));
    auto* counters = reinterpret_cast<Counter*>(block.data());
    std::uninitialized_value_construct_n(counters, count);
    window_.control().notify_counters = block.address();
    window_.control().notify_count = count;
    window_.counters = {counters, static_cast<std::size_t>(count)};
    window_.counter_block = std::move(block);
}

int Notifications::count_at(int rank) {
    window_.member(rank);
    if (ranks_.empty()) return 0;
    std::atomic<int>& count = ranks_[rank].count;
    if (count.load(std::memory_order_relaxed) == unknown) {
        const auto guard = window_.engine.lock();
        count = window_.conversation(rank).ask_notify_count();
    }
    return count.load(std::memory_order_relaxed);
}

void Notifications::refuse_index(int rank, int index) {
    window_.refuse(Status::bad_argument, "there is no notification counter ", index, ": rank ",
                   rank, " has ", count_at(rank), ". See MPIX_Win_set_num_notify.");
}

}  // namespace farside::osc
