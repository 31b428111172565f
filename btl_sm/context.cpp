// A context's life: opening, meeting peers, closing.

#include "btl_sm/context.hpp"

#include <sched.h>

#include <bit>
#include <chrono>
#include <cstring>

#include "btl_sm/retired_memory.hpp"
#include "opal/log.hpp"
#include "opal/topology.hpp"

namespace farside::btl::sm {
namespace {

/// Enough for a window's full credit of messages, which keep their staging buffers while they wait
/// for room.
constexpr std::size_t max_staging_buffers = 160;

FreeListConfig pool_of(std::size_t capacity, std::size_t per_chunk, std::size_t most,
                       PayloadSource& source, BasicFreeList& pool) noexcept {
    return {cache_line + capacity, per_chunk, most, &source, &pool};
}

/// The caller may free a transfer's buffer once the context has gone, so give a peer that is in
/// the middle of a chunk the moment that it needs.
void let_peer_finish_chunk(const Endpoint& peer) noexcept {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
    while (!peer.writer.ring()->joint_copy.is_settled() && !peer.failure &&
           std::chrono::steady_clock::now() < deadline) {
        sched_yield();
    }
}

}  // namespace

Context::Context(Device& device, const Limits& limits, const ContextConfig& config)
    : device_(device),
      limits_(limits),
      name_(config.name),
      address_{node_id(), network_stack_id(), doorbell_.id(), random_word(), {}, 0},
      reader_state_{*config.receiver, doorbell_, address_.secret},
      short_pool_(pool_of(Ring::max_body, 8, limits.max_fragments, fragment_memory_, short_pool_)),
      long_pool_(pool_of(device.capabilities.max_message, 2, limits.max_fragments, fragment_memory_,
                         long_pool_)),
      staging_buffers_({.payload_size = device.capabilities.max_message,
                        .chunk_items = 1,
                        .max_items = max_staging_buffers}) {
    free_unread_remains();
    Arena& arena = Arena::instance();
    try {
        // If there is no room even for the first fragments, say so now rather than in mid-flight.
        for (auto* pool : {&short_pool_, &long_pool_}) pool->get()->recycle();
        inbox_ = new (arena.allocate_pooled(sizeof(Inbox))) Inbox;
    } catch (...) {
        leave_remains();
        throw;
    }
    address_.inbox = arena.address_of(inbox_);
    address_.home = reinterpret_cast<std::uintptr_t>(&inbox_->address);
    inbox_->address = address_;
}

Context::~Context() {
    inbox_->state = Inbox::State::closing;
    read_queue_entries();
    for (const RingReader& reader : readers_) reader.nudge_sender(doorbell_);
    inbox_->state = Inbox::State::closed;
    Arena::instance().discard(inbox_->shared_queue.bulk());

    for (const auto& [address, peer] : endpoints_) {
        if (peer->pending_copy) let_peer_finish_chunk(*peer);
        if (peer->has_ring()) peer->writer.write(SlotKind::farewell, 0, {});
    }
    try {
        leave_remains();
    } catch (const std::exception&) {
        return;  // memory that is never freed is safe, at least
    }
}

void Context::leave_remains() {
    RetiredMemory retired{{}, fragment_memory_.take_chunks()};
    for (const auto& [address, peer] : endpoints_) {
        collect_unread(*peer);
        const Fragment* last_reference = peer->unread.newest();
        if (!peer->has_ring() && !last_reference) continue;
        retired.sent_rings.push_back({peer->writer.ring(), peer->inbox,
                                      last_reference ? &last_reference->receipt : nullptr});
    }
    retire(std::move(retired));
}

Bytes Context::address() const {
    const ByteView bytes = bytes_of(address_);
    return {bytes.begin(), bytes.end()};
}

bool Context::reaches(ByteView address) const {
    if (address.size() != sizeof(Address)) return false;
    const auto peer = load<Address>(address.data());
    return peer.node == address_.node && peer.doorbell_domain == address_.doorbell_domain;
}

bool Context::is_alive(btl::Endpoint& peer, std::chrono::seconds /*silence*/) noexcept {
    return Doorbell::exists(static_cast<Endpoint&>(peer).address.doorbell);
}

btl::Endpoint& Context::connect(ByteView address) {
    Bytes key(address.begin(), address.end());
    if (const auto known = endpoints_.find(key); known != endpoints_.end()) return *known->second;
    if (!reaches(address)) {
        fail(Status::unreachable, "shared memory reaches only processes of this node and its ",
             "network namespace");
    }
    watched_.reserve(std::bit_ceil(endpoints_.size() + 1));
    auto created = make<Endpoint>(load<Address>(address.data()));
    try {
        auto& inbox = Arena::instance().object_at<Inbox>(created->address.inbox);
        if (std::memcmp(&inbox.address, address.data(), sizeof(Address)) == 0) {
            created->inbox = &inbox;
            created->partition = address_.doorbell % SharedQueue::partitions;
        }
    } catch (const Error& error) {
        if (error.status() == Status::no_memory) throw;
        explain(Topic::btl, "sm: ", error.what());
    }
    Endpoint& peer = *endpoints_.emplace(std::move(key), std::move(created)).first->second;
    if (!peer.inbox) {
        give_up_on(peer, {Status::unreachable, 0, "the peer has ended, or is another user's"});
    }
    return peer;
}

}  // namespace farside::btl::sm
