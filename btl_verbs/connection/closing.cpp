// How a connection ends.
//
// Each end stops posting, waits until all of its work is finished, and then sends a FIN with the
// number of messages that it has sent. It gives up its queue pairs once its FIN has arrived, and it
// has the peer's FIN and that many messages. So nothing is in flight that could be lost, and
// nothing is ever sent twice.

#include <algorithm>

#include "btl_verbs/connection/connection.hpp"

namespace farside::btl::verbs {

bool Connection::is_drained() const noexcept {
    return std::ranges::all_of(queues_,
                               [](const auto& queue) { return !queue || queue->is_drained(); });
}

bool Connection::try_to_close() noexcept {
    if (fin_ == Fin::none) fin_ = Fin::due;
    QueuePair& queue = queue_for(small_class);  // behind every other control frame
    if (fin_ == Fin::due && is_drained() && queue.has_room()) {
        fin_fragment_ = shared_.controls.get();
        if (!fin_fragment_) return false;
        store(fin_fragment_->frame, Header{.kind = Header::Kind::fin});
        store(fin_fragment_->frame + sizeof(Header), counts_.sent);
        fin_ = Fin::sent;
        std::ignore = queue.post_frame(fin_fragment_->request, *this, Purpose::control, true);
    }
    if (fin_ != Fin::delivered || peers_last_count_ != counts_.received) return false;
    if (!is_drained()) halt();  // a keep-alive, which the peer may no longer answer
    return true;
}

void Connection::finish(const Failure& /*failure*/) noexcept {
    std::exchange(fin_fragment_, nullptr)->recycle();
    fin_ = Fin::delivered;
}

void Connection::on_peer_released(std::uint64_t messages_sent) noexcept {
    peers_last_count_ = messages_sent;
    fin_ = Fin::delivered;
}

Failure Connection::on_broken(const Failure& cause) noexcept {
    // After both FINs the peer may reuse its queue pair, though an acknowledgement was lost.
    if (fin_ < Fin::sent || !peer_has_finished()) return listener_.on_broken(cause);
    halt();
    fin_ = Fin::delivered;
    return cause;
}

void Connection::halt() noexcept {
    if (std::exchange(is_halted_, true)) return;
    for (const auto& queue : queues_) {
        if (queue) queue->halt();
    }
}

bool Connection::try_to_drain(const Failure& failure) noexcept {
    for (const auto& queue : queues_) {
        if (queue) queue->retire_stranded(failure);
    }
    if (!is_drained()) return false;
    // An entry that stayed behind would be taken for the next peer's, or be dropped with its
    // buffer.
    if (!drained_at_) drained_at_ = shared_.completions.mark();
    return shared_.completions.has_passed(*drained_at_);
}

}  // namespace farside::btl::verbs
