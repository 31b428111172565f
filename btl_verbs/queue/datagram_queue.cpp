#include "btl_verbs/queue/datagram_queue.hpp"

namespace farside::btl::verbs {
namespace {

constexpr std::uint32_t queue_key = 0x46617273;
/// The adapter puts a routing header, or room for one, before each datagram.
constexpr std::size_t received_size = sizeof(ibv_grh) + sizeof(Handshake);

}  // namespace

DatagramQueue::DatagramQueue(const Device& device, ibv_pd& domain, PayloadSource& memory,
                             CompletionQueue& completions, HandshakeListener& listener,
                             std::size_t depth)
    : listener_(listener),
      overflow_memory_({.payload_size = std::size_t{128} << device.address().mtu,
                        .chunk_items = 1,
                        .source = &memory}),
      overflow_(*overflow_memory_.get()),
      datagrams_({.payload_size = received_size,
                  .chunk_items = 2 * depth,
                  .max_items = 2 * depth,
                  .source = &memory,
                  .owner = this}) {
    ibv_qp_init_attr shape{};
    shape.send_cq = shape.recv_cq = completions.get();
    shape.cap.max_send_wr = shape.cap.max_recv_wr = depth;
    shape.cap.max_send_sge = 1;
    shape.cap.max_recv_sge = 2;
    shape.qp_type = IBV_QPT_UD;
    shape.sq_sig_all = 1;
    pair_ = own(ibv_create_qp(&domain, &shape), "create a datagram queue pair");

    ibv_qp_attr state{};
    state.qp_state = IBV_QPS_INIT;
    state.port_num = device.port();
    state.pkey_index = device.partition_index();
    state.qkey = queue_key;
    constexpr const char* action = "start a datagram queue pair";
    check(ibv_modify_qp(pair_.get(), &state,
                        IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY),
          action);
    for (std::size_t posted = 0; posted < depth; ++posted) check(datagrams_.get()->await(), action);
    state.qp_state = IBV_QPS_RTR;
    check(ibv_modify_qp(pair_.get(), &state, IBV_QP_STATE), action);
    state.qp_state = IBV_QPS_RTS;
    check(ibv_modify_qp(pair_.get(), &state, IBV_QP_STATE | IBV_QP_SQ_PSN), action);
}

int DatagramQueue::enable_sending() noexcept {
    ibv_qp_attr state{};
    state.qp_state = IBV_QPS_RTS;
    return ibv_modify_qp(pair_.get(), &state, IBV_QP_STATE);
}

int DatagramQueue::send(const std::shared_ptr<ibv_ah>& route, std::uint32_t queue_number,
                        const Handshake& handshake) noexcept {
    Datagram* datagram = datagrams_.get();
    if (!datagram) return 0;
    const int error = datagram->send(route, queue_number, handshake);
    if (error != 0) datagrams_.put(*datagram);
    return error;
}

DatagramQueue::Datagram::Datagram(const Payload& memory) noexcept
    : queue_(*static_cast<DatagramQueue*>(memory.owner)),
      data_(memory.data),
      local_key_(registration_of(memory).lkey) {}

int DatagramQueue::Datagram::send(const std::shared_ptr<ibv_ah>& route, std::uint32_t queue_number,
                                  const Handshake& handshake) noexcept {
    store(data_, handshake);
    Request request(IBV_WR_SEND, data_, sizeof handshake, local_key_);
    request.work.wr_id = id();
    request.work.wr.ud = {.ah = route.get(), .remote_qpn = queue_number, .remote_qkey = queue_key};
    ibv_send_wr* refused = nullptr;
    const int error = ibv_post_send(queue_.pair_.get(), &request.work, &refused);
    if (error == 0) route_ = route;
    return error;
}

int DatagramQueue::Datagram::await() noexcept {
    receives_ = true;
    const PinnedBlock& overflow = queue_.overflow_;
    std::array<ibv_sge, 2> entries{
        {{address_of(data_), received_size, local_key_},
         {overflow.span.address, static_cast<std::uint32_t>(overflow.span.size),
          overflow.local_key}}};
    ibv_recv_wr request{.wr_id = id(), .next = nullptr, .sg_list = entries.data(), .num_sge = 2};
    ibv_recv_wr* refused = nullptr;
    return ibv_post_recv(queue_.pair_.get(), &request, &refused);
}

void DatagramQueue::Datagram::finished(const ibv_wc& result) noexcept {
    if (!receives_) {
        // One bad send halts the send queue, which other peers still need.
        if (result.status != IBV_WC_SUCCESS) queue_.enable_sending();
        route_.reset();
        queue_.datagrams_.put(*this);
        return;
    }
    if (result.status == IBV_WC_WR_FLUSH_ERR) return;
    if (result.status == IBV_WC_SUCCESS && result.byte_len == received_size) {
        queue_.listener_.on_handshake(load<Handshake>(data_ + sizeof(ibv_grh)));
    }
    await();
}

}  // namespace farside::btl::verbs
