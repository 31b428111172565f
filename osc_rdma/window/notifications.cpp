#include "osc_rdma/window/notifications.hpp"

namespace farside::osc {

void Notifications::set_count(int count, Epochs& epochs) {
    const auto guard = dispatcher_.enter(Call::set_num_notify);
    epochs.quiesce();
    std::exception_ptr failure;
    try {
        memory_.replace_counters(count);
    } catch (const Error&) {
        failure = std::current_exception();  // but the others are waiting
    }
    epochs.quiesce();

    has_counters_ = true;
    for (WindowPeer& peer : peers_.records()) {
        const ControlBlock* control = peer.control;
        peer.counters = {};
        if (peer.rank == peers_.self()) {
            peer.counters = memory_.counters();
        } else if (control && control->notify_counters) {
            const std::size_t length = control->notify_count;
            peer.counters = {reinterpret_cast<SharedCount*>(memory_.map(
                                 control->notify_counters, length * sizeof(SharedCount))),
                             length};
        }
        peer.counter_count = control ? control->notify_count : WindowPeer::unknown;
    }
    if (failure) std::rethrow_exception(failure);
}

int Notifications::count_at(int rank) {
    peers_.check(rank);
    const int known = peers_.peek(rank).counter_count.load(std::memory_order_relaxed);
    if (known != WindowPeer::unknown) [[likely]]
        return known;
    if (!has_counters_) return 0;
    return dispatcher_.locked(Call::get_num_notify, [&] {
        return peers_[rank].counter_count = dispatcher_.with(rank).ask_notify_count();
    });
}

}  // namespace farside::osc
