#pragma once

#include <array>
#include <unordered_map>
#include <vector>

#include "btl_verbs/connection/connection_manager.hpp"
#include "btl_verbs/queue/datagram_queue.hpp"
#include "btl_verbs/queue/fragments.hpp"
#include "btl_verbs/queue/queue_pair_pool.hpp"
#include "btl_verbs/queue/receive_queue.hpp"

namespace farside::btl::verbs {

class Connection;

/// What the endpoints of one context share. Each member outlives those after it.
struct SharedState {
    SharedState(Device& port, FrameListener& frames, HandshakeListener& handshakes);

    Ref<Device> device;
    const Settings& settings;
    ContextConfig config{};

    /// The context's own, so that its keys work only for peers that showed its secret.
    Handle<ibv_pd> domain;
    PinnedSource private_memory;
    PinnedSource exposed_memory;
    CompletionQueue completions;

    std::array<Pool<SendFragment>, size_classes> sends;
    Pool<ControlFragment> controls;
    Pool<PutFragment> puts;
    Pool<GetFragment> gets;
    Pool<AtomicFragment> atomics;
    FreeList<PinnedBlock> ring_flags;
    FreeList<PinnedBlock> rings;

    std::array<ReceiveQueue, size_classes> receives;
    DatagramQueue datagrams;
    Batch batch;
    QueuePairPool pairs;
    ConnectionManager manager;
    Address address;

    std::unordered_map<std::uint32_t, Connection*> by_queue_number;
    std::vector<Connection*> with_ring;  ///< has room for all that it may hold
    EndpointQueue with_deferred_work;
    std::size_t unfinished = 0;  ///< messages and transfers that are posted
    std::size_t unreported = 0;  ///< failures that the receiver is yet to hear of
    std::uint64_t uses = 0;      ///< of any connection: a clock by which to find the longest idle
    std::uint64_t polls = 0;     ///< calls of progress()
    std::uint64_t sleeps = 0;    ///< calls of prepare_to_sleep()
};

}  // namespace farside::btl::verbs
