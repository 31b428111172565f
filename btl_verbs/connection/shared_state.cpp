#include "btl_verbs/connection/shared_state.hpp"

#include <algorithm>

#include "opal/system.hpp"

namespace farside::btl::verbs {
namespace {

constexpr std::size_t most_posted_requests = 2048;

std::size_t fixed_completions(const Device& device) noexcept {
    std::size_t entries = 2 * DatagramQueue::depth_for(device.settings().query);
    for (std::size_t size_class = 0; size_class < size_classes; ++size_class) {
        entries += ReceiveQueue::max_buffers(device, size_class);
    }
    return entries;
}

Pool<SendFragment> send_pool(const Settings& settings, std::size_t size_class,
                             PayloadSource& memory) {
    constexpr std::size_t chunk_bytes = 128 << 10U;
    const std::size_t size = SendFragment::headroom + settings.capacity(size_class);
    return Pool<SendFragment>({.payload_size = size,
                               .chunk_items = std::clamp<std::size_t>(chunk_bytes / size, 1, 16),
                               .max_items = settings.send_buffers,
                               .source = &memory});
}

}  // namespace

// The pools without a limit have one all the same: their items are out only while posted.
SharedState::SharedState(Device& port, FrameListener& frames, HandshakeListener& handshakes)
    : device(port),
      settings(port.settings()),
      domain(own(ibv_alloc_pd(&port.adapter()), "allocate a protection domain")),
      private_memory(*domain, IBV_ACCESS_LOCAL_WRITE),
      exposed_memory(*domain, port.remote_access()),
      completions(port.adapter(), port.limits(), fixed_completions(port), most_posted_requests),
      sends{send_pool(settings, 0, private_memory), send_pool(settings, 1, private_memory),
            send_pool(settings, 2, private_memory)},
      controls({.payload_size = ControlFragment::size, .source = &private_memory}),
      puts({.payload_size = settings.max_inline, .source = &private_memory}),
      gets({}),
      atomics({.payload_size = sizeof(std::uint64_t), .source = &private_memory}),
      ring_flags({.payload_size = sizeof(RingFlags), .source = &exposed_memory}),
      rings({.payload_size = settings.window[ring_credit] * ring_slot_size,
             .chunk_items = 1,
             .source = &exposed_memory}),
      receives{ReceiveQueue(port, *domain, private_memory, 0, frames),
               ReceiveQueue(port, *domain, private_memory, 1, frames),
               ReceiveQueue(port, *domain, private_memory, 2, frames)},
      datagrams(port, *domain, private_memory, completions, handshakes,
                DatagramQueue::depth_for(settings.query)),
      pairs(port, *domain, completions, batch, receives),
      manager(pairs, port.max_queue_pairs()),
      address(port.address()) {
    address.secret = random_word();
    address.datagram_queue = datagrams.number();
    with_ring.reserve(settings.eager_peers);
}

}  // namespace farside::btl::verbs
