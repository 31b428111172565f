#include "btl_verbs/queue/queue_pair.hpp"

#include <algorithm>
#include <cerrno>

namespace farside::btl::verbs {
namespace {

constexpr std::uint8_t max_retries = 6;     // Soft-RoCE takes 7 to mean for ever
constexpr std::uint8_t retry_for_ever = 7;  // when the peer has no buffer: it may just be slow
/// More senders than there are buffers for are held back this long at a time.
constexpr std::uint8_t retry_after_80_microseconds = 6;

}  // namespace

QueuePair::QueuePair(const Device& device, ibv_pd& domain, CompletionQueue& completions,
                     const Shape& shape, const ExposedBlock& flags, SendListener& listener)
    : completions_(completions),
      listener_(listener),
      slots_(shape.depth),
      max_inline_(shape.max_inline),
      confirmation_(IBV_WR_RDMA_READ, flags.data + offsetof(RingFlags, discarded), 1,
                    flags.local_key) {
    for (Slot& slot : slots_) slot.queue = this;

    // No query tells how much an adapter can inline.
    for (;; max_inline_ /= 2) {
        ibv_qp_init_attr wanted{};
        wanted.send_cq = wanted.recv_cq = completions.get();
        wanted.srq = shape.receives;
        wanted.cap.max_send_wr = shape.depth;
        wanted.cap.max_send_sge = 1;
        wanted.cap.max_inline_data = max_inline_;
        wanted.qp_type = IBV_QPT_RC;
        pair_.reset(ibv_create_qp(&domain, &wanted));
        if (pair_) break;
        if (max_inline_ == 0) fail_to("create a queue pair", errno);
    }

    ibv_qp_attr state{};
    state.qp_state = IBV_QPS_INIT;
    state.port_num = device.port();
    state.pkey_index = device.partition_index();
    state.qp_access_flags = device.remote_access();
    check(ibv_modify_qp(pair_.get(), &state,
                        IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS),
          "initialise a queue pair");
}

void QueuePair::connect(const Device& device, const Handshake& peer, std::size_t index,
                        std::uint32_t first_packet) {
    confirmation_.aim(peer.flags, offsetof(RingFlags, no));

    ibv_qp_attr state{};
    state.qp_state = IBV_QPS_RTR;
    state.ah_attr = device.route_to(peer.sender);
    state.path_mtu = static_cast<ibv_mtu>(std::min(device.address().mtu, peer.sender.mtu));
    state.dest_qp_num = peer.queue_numbers[index];
    state.rq_psn = peer.first_packet;
    state.max_dest_rd_atomic = device.address().reads_served;
    state.min_rnr_timer = retry_after_80_microseconds;
    check(ibv_modify_qp(pair_.get(), &state,
                        IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                            IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER),
          "connect a queue pair");

    state.qp_state = IBV_QPS_RTS;
    state.sq_psn = first_packet;
    state.timeout = device.settings().ack_timeout;
    state.retry_cnt = max_retries;
    state.rnr_retry = retry_for_ever;
    state.max_rd_atomic =
        std::min<int>(device.limits().max_qp_init_rd_atom, peer.sender.reads_served);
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

Posted QueuePair::post_frame(Request& request, Outgoing& holder, Purpose purpose) noexcept {
    if (request.entry.length > max_inline_) {
        return post_fetch(request, holder, purpose);  // signalled too, to get the buffer back
    }
    const unsigned flags = IBV_SEND_INLINE | (signal_is_due() ? IBV_SEND_SIGNALED : 0);
    return post(request, flags, nullptr, purpose) ? Posted::done : Posted::failed;
}

Posted QueuePair::post_write(Request& request, Outgoing* holder, Purpose purpose) noexcept {
    const unsigned flags = request.entry.length <= max_inline_ ? IBV_SEND_INLINE : 0;
    if (!post(request, flags, holder, purpose)) return Posted::failed;
    if (signal_is_due()) confirm();
    return Posted::in_flight;
}

Posted QueuePair::post_fetch(Request& request, Outgoing& holder, Purpose purpose) noexcept {
    return post(request, IBV_SEND_SIGNALED, &holder, purpose) ? Posted::in_flight : Posted::failed;
}

bool QueuePair::post(Request& request, unsigned flags, Outgoing* holder, Purpose purpose) noexcept {
    Slot& slot = slot_at(posted_);
    request.work.wr_id = slot.id();
    request.work.send_flags = flags;
    ibv_send_wr* refused = nullptr;
    if (const int error = ibv_post_send(pair_.get(), &request.work, &refused)) [[unlikely]] {
        listener_.on_broken(failure_of_call(error));
        return false;
    }
    slot.holder = holder;
    slot.purpose = purpose;
    slot.signalled = (flags & IBV_SEND_SIGNALED) != 0;
    ++posted_;
    completions_.borrow();
    signals_awaited_ += slot.signalled ? 1 : 0;
    since_signal_ = slot.signalled ? 0 : since_signal_ + 1;
    return true;
}

void QueuePair::confirm() noexcept {
    post(confirmation_, IBV_SEND_SIGNALED, nullptr, Purpose::control);
}

void QueuePair::complete(const Slot& last, const ibv_wc& result) noexcept {
    const bool failed = result.status != IBV_WC_SUCCESS;
    if (failed && retired_ == posted_) return;  // it was stranded
    const Failure failure = failed ? listener_.on_broken(failure_of(result.status)) : Failure{};
    for (bool reached = false; !reached;) {
        const Slot& slot = slot_at(retired_);
        reached = &slot == &last;
        completions_.give_back();
        // What precedes a failure was acknowledged; but a write needed more than that.
        retire_oldest(reached || slot.purpose == Purpose::transfer ? failure : Failure{});
    }
    if (retired_ != posted_ && signals_awaited_ == 0) confirm();
}

void QueuePair::retire_stranded(const Failure& failure) noexcept {
    // Only if the library refused confirm(). Their entries stay borrowed: they may yet be flushed.
    while (signals_awaited_ == 0 && retired_ != posted_) retire_oldest(failure);
}

void QueuePair::retire_oldest(const Failure& failure) noexcept {
    const Slot slot = slot_at(retired_++);
    signals_awaited_ -= slot.signalled ? 1 : 0;
    const Failure outcome =
        slot.purpose == Purpose::control ? failure : listener_.on_retired(slot.purpose, failure);
    if (slot.holder) slot.holder->finish(outcome);
}

}  // namespace farside::btl::verbs
