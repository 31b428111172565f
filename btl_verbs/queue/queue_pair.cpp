#include "btl_verbs/queue/queue_pair.hpp"

#include <algorithm>
#include <cerrno>

namespace farside::btl::verbs {
namespace {

constexpr std::uint8_t max_retries = 6;     // Soft-RoCE takes 7 to mean for ever
constexpr std::uint8_t retry_for_ever = 7;  // when the peer has no buffer: it may just be slow
/// More senders than there are buffers for are held back this long at a time.
constexpr std::uint8_t retry_after_80_microseconds = 6;

/// Beyond this a doorbell costs nothing beside the data, and waiting would leave the wire idle.
constexpr std::size_t most_held_bytes = 64 << 10U;

}  // namespace

void Batch::end() noexcept {
    is_open_ = false;
    while (QueuePair* member = members_.pop()) member->leave_batch();
}

QueuePair::QueuePair(const Device& device, ibv_pd& domain, CompletionQueue& completions,
                     Batch& batch, const Shape& shape)
    : device_(device),
      completions_(completions),
      batch_(batch),
      slots_(shape.depth),
      max_inline_(shape.max_inline) {
    for (Slot& slot : slots_) slot.queue = this;
    ibv_qp_init_attr wanted{};
    wanted.send_cq = wanted.recv_cq = completions.get();
    wanted.srq = shape.receives;
    wanted.cap.max_send_wr = shape.depth;
    wanted.cap.max_send_sge = 1;
    wanted.cap.max_inline_data = max_inline_;
    wanted.qp_type = IBV_QPT_RC;
    pair_ = own(ibv_create_qp(&domain, &wanted), "create a queue pair");
}

void QueuePair::assign(SendListener& listener, const PinnedBlock& flags) {
    listener_ = &listener;
    confirmation_.entry.addr = address_of(flags.data + offsetof(RingFlags, discarded));
    confirmation_.entry.lkey = flags.local_key;

    ibv_qp_attr state{};
    state.qp_state = IBV_QPS_RESET;
    if (!std::exchange(is_new_, false)) {
        check(ibv_modify_qp(pair_.get(), &state, IBV_QP_STATE), "reset a queue pair");
    }
    state.qp_state = IBV_QPS_INIT;
    state.port_num = device_.port();
    state.pkey_index = device_.partition_index();
    state.qp_access_flags = device_.remote_access();
    check(ibv_modify_qp(pair_.get(), &state,
                        IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS),
          "initialise a queue pair");
}

void QueuePair::connect(const Handshake& peer, std::size_t index, std::uint32_t first_packet) {
    confirmation_.aim(peer.flags, offsetof(RingFlags, no));

    ibv_qp_attr state{};
    state.qp_state = IBV_QPS_RTR;
    state.ah_attr = device_.route_to(peer.sender);
    state.path_mtu = static_cast<ibv_mtu>(std::min(device_.address().mtu, peer.sender.mtu));
    state.dest_qp_num = peer.queue_numbers[index];
    state.rq_psn = peer.first_packet;
    state.max_dest_rd_atomic = device_.address().reads_served;
    state.min_rnr_timer = retry_after_80_microseconds;
    check(ibv_modify_qp(pair_.get(), &state,
                        IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                            IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER),
          "connect a queue pair");

    state.qp_state = IBV_QPS_RTS;
    state.sq_psn = first_packet;
    state.timeout = device_.settings().ack_timeout;
    state.retry_cnt = max_retries;
    state.rnr_retry = retry_for_ever;
    state.max_rd_atomic =
        std::min<int>(device_.limits().max_qp_init_rd_atom, peer.sender.reads_served);
    check(ibv_modify_qp(pair_.get(), &state,
                        IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                            IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC),
          "start a queue pair");
}

void QueuePair::halt() noexcept {
    ibv_qp_attr state{};
    state.qp_state = IBV_QPS_ERR;
    ibv_modify_qp(pair_.get(), &state, IBV_QP_STATE);
}

Posted QueuePair::post_frame(Request& request, Outgoing& holder, Purpose purpose,
                             bool signalled) noexcept {
    const bool is_inline = request.entry.length <= max_inline_;
    const bool holds = signalled || !is_inline;
    const bool signal_is_due =
        last_signal_ <= acknowledged_ || posted_ - last_signal_ >= slots_.size() / 4;
    chain(request, Kind::frame, holds ? &holder : nullptr, purpose);
    if (is_inline) request.work.send_flags = IBV_SEND_INLINE;
    if (holds || signal_is_due) signal_last();
    ring_doorbell();
    return holds ? Posted::in_flight : Posted::done;
}

void QueuePair::post_write(Request& request, Outgoing* holder, Purpose purpose,
                           bool awaited) noexcept {
    chain(request, Kind::write, holder, purpose).awaited = awaited;
    last_write_ = posted_;
    if (request.entry.length <= max_inline_) request.work.send_flags = IBV_SEND_INLINE;
    if (awaited) last_awaited_ = last_;
    if (batch_.is_open() && purpose == Purpose::transfer) return hold_for_batch(request);
    // If a fetch is out, its completion will confirm this write and those that follow meanwhile.
    if (last_fetch_ <= acknowledged_ || posted_ - last_fetch_ >= slots_.size() / 4)
        return confirm();
    ring_doorbell();
}

void QueuePair::post_fetch(Request& request, Outgoing& holder, Purpose purpose) noexcept {
    chain(request, Kind::fetch, &holder, purpose);
    last_fetch_ = posted_;
    if (batch_.is_open() && purpose == Purpose::transfer) return hold_for_batch(request);
    ring_doorbell();
}

void QueuePair::confirm() noexcept {
    chain(confirmation_, Kind::fetch, nullptr, Purpose::control);
    last_fetch_ = posted_;
    ring_doorbell();
}

QueuePair::Slot& QueuePair::chain(Request& request, Kind kind, Outgoing* holder,
                                  Purpose purpose) noexcept {
    Slot& slot = slot_at(posted_++);
    slot.holder = holder;
    slot.purpose = purpose;
    slot.kind = kind;
    completions_.borrow();
    request.work.wr_id = slot.id();
    request.work.send_flags = 0;
    request.work.next = nullptr;
    (first_ ? last_->next : first_) = &request.work;
    last_ = &request.work;
    return slot;
}

void QueuePair::signal_last() noexcept {
    last_->send_flags |= IBV_SEND_SIGNALED;
    last_signal_ = posted_;
}

void QueuePair::ring_doorbell() noexcept {
    if (last_fetch_ > last_signal_) signal_last();
    if (last_awaited_) std::exchange(last_awaited_, nullptr)->send_flags |= IBV_SEND_SIGNALED;
    held_bytes_ = 0;
    ibv_send_wr* const first = std::exchange(first_, nullptr);
    ibv_send_wr* refused = nullptr;
    if (const int error = ibv_post_send(pair_.get(), first, &refused)) [[unlikely]] {
        refused_ = true;
        listener_->on_broken(failure_of_call(error));
    }
}

void QueuePair::hold_for_batch(const Request& request) noexcept {
    if (!std::exchange(in_batch_, true)) {
        batch_.members_.push(*this);
        completions_.borrow();  // for the read that may end the chain
    }
    held_bytes_ += request.entry.length;
    if (posted_ - last_signal_ >= slots_.size() / 2) {
        // So that the first half of the queue comes free while the second fills.
        last_write_ > last_fetch_ ? confirm() : ring_doorbell();
    } else if (held_bytes_ >= most_held_bytes) {
        ring_doorbell();
    }
}

void QueuePair::leave_batch() noexcept {
    in_batch_ = false;
    completions_.give_back();
    if (last_write_ > std::max(last_fetch_, retired_)) return confirm();
    if (first_) ring_doorbell();
    if (acknowledged_ < posted_ && last_signal_ <= acknowledged_) confirm();
}

void QueuePair::complete(const Slot& last, const ibv_wc& result) noexcept {
    if (refused_) return;  // retire_stranded() ends them all
    const bool failed = result.status != IBV_WC_SUCCESS;
    const Failure failure = failed ? listener_->on_broken(failure_of(result.status)) : Failure{};

    std::size_t end = acknowledged_;
    std::size_t decided = 0;  // the writes before this count are in the peer's memory, or failed
    for (const Slot* slot = nullptr; slot != &last;) {
        slot = &slot_at(end++);
        if (failed || slot->kind == Kind::fetch) decided = end;
    }
    while (retired_ < std::min(decided, acknowledged_)) finish(slot_at(retired_++), failure);
    while (acknowledged_ < end) {
        Slot& slot = slot_at(acknowledged_++);
        completions_.give_back();
        if (slot.kind == Kind::write && acknowledged_ > decided) {
            if (slot.awaited) slot.holder->finish_locally();
            continue;
        }
        if (retired_ + 1 == acknowledged_) ++retired_;
        // What precedes a failure was acknowledged; but a write needed more than that.
        finish(slot, acknowledged_ == end || slot.kind == Kind::write ? failure : Failure{});
    }

    const bool lacks_fetch =
        last_write_ > std::max(last_fetch_, retired_) && last_fetch_ <= acknowledged_;
    const bool lacks_signal = acknowledged_ < posted_ && last_signal_ <= acknowledged_;
    if ((lacks_fetch || lacks_signal) && !in_batch_) confirm();
}

void QueuePair::retire_stranded(const Failure& failure) noexcept {
    // Their entries stay borrowed: they may yet be flushed.
    while (refused_ && !first_ && retired_ != posted_) finish(slot_at(retired_++), failure);
}

/// Leaves the slot empty, so that a second call does nothing.
void QueuePair::finish(Slot& slot, const Failure& failure) noexcept {
    Outgoing* const holder = std::exchange(slot.holder, nullptr);
    const Purpose purpose = std::exchange(slot.purpose, Purpose::control);
    const Failure outcome =
        purpose == Purpose::control ? failure : listener_->on_retired(purpose, failure);
    if (holder) holder->finish(outcome);
}

}  // namespace farside::btl::verbs
