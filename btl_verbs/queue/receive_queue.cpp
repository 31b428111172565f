#include "btl_verbs/queue/receive_queue.hpp"

#include <algorithm>
#include <numeric>

namespace farside::btl::verbs {
namespace {

/// Control frames take no credit. One that returns credits returns at least half of some window,
/// so at most two for each window are on their way; a ring is offered once; and there is one FIN.
constexpr std::size_t max_control_frames = 2 * std::tuple_size_v<Credits> + 2;

std::size_t buffers_per_peer(const Device& device, std::size_t size_class) noexcept {
    return ReceiveQueue::buffers_per_connection(
        device.settings(), size_class,
        device.address().one_queue_pair != 0 && size_class + 1 == size_classes);
}

}  // namespace

ReceiveFragment::ReceiveFragment(const Payload& memory) noexcept
    : queue_(*static_cast<ReceiveQueue*>(memory.owner)),
      frame_(memory.data),
      entry_{address_of(memory.data), static_cast<std::uint32_t>(memory.size),
             registration_of(memory).lkey} {
    request_.wr_id = id();
    request_.sg_list = &entry_;
    request_.num_sge = 1;
}

int ReceiveFragment::post() noexcept {
    ibv_recv_wr* refused = nullptr;
    return ibv_post_srq_recv(queue_.queue_.get(), &request_, &refused);
}

void ReceiveFragment::finished(const ibv_wc& result) noexcept {
    FrameListener& listener = queue_.listener_;
    if (result.status == IBV_WC_SUCCESS) [[likely]] {
        listener.on_frame(result.qp_num, queue_.size_class_, {frame_, result.byte_len});
    } else {
        listener.on_receive_failed(result.qp_num, failure_of(result.status));
    }
    if (const int error = post()) listener.on_receive_failed(result.qp_num, failure_of_call(error));
}

ReceiveQueue::ReceiveQueue(const Device& device, ibv_pd& domain, PayloadSource& memory,
                           std::size_t size_class, FrameListener& listener)
    : domain_(domain),
      listener_(listener),
      size_class_(size_class),
      max_buffers_(max_buffers(device, size_class)),
      fragments_({.payload_size = frame_overhead + device.settings().capacity(size_class),
                  .chunk_items = buffers_per_peer(device, size_class),
                  .max_items = max_buffers_,
                  .source = &memory,
                  .owner = this}) {}

std::size_t ReceiveQueue::max_buffers(const Device& device, std::size_t size_class) noexcept {
    const Settings& settings = device.settings();
    return std::min<std::size_t>(buffers_per_peer(device, size_class) * settings.buffered_peers,
                                 device.limits().max_srq_wr);
}

std::size_t ReceiveQueue::buffers_per_connection(const Settings& settings, std::size_t size_class,
                                                 bool one_queue_pair) noexcept {
    const Credits& window = settings.window;
    if (!one_queue_pair)
        return window[size_class] + (size_class == small_class ? max_control_frames : 0);
    if (size_class + 1 != size_classes) return 0;
    return std::accumulate(window.begin(), window.begin() + size_classes, max_control_frames);
}

ibv_srq& ReceiveQueue::get() {
    if (!queue_) {
        ibv_srq_init_attr attributes{};
        attributes.attr.max_wr = static_cast<std::uint32_t>(max_buffers_);
        attributes.attr.max_sge = 1;
        queue_ = own(ibv_create_srq(&domain_, &attributes), "create a shared receive queue");
    }
    return *queue_;
}

void ReceiveQueue::reserve(std::size_t buffers) {
    while (fragments_.in_use() < reserved_ + buffers) {
        ReceiveFragment* fragment = fragments_.get();
        if (!fragment) break;
        check(fragment->post(), "post a receive buffer");
    }
    reserved_ += buffers;
}

}  // namespace farside::btl::verbs
