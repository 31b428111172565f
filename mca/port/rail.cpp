#include "mca/port/rail.hpp"

#include <cstdlib>

#include "mca/port/rail_probe.hpp"
#include "opal/log.hpp"

namespace farside::btl {

Rail::Rail(Ref<Device> device, std::uint64_t name, Port& port, PortListener& listener)
    : listener_(listener),
      port_(port),
      device_(std::move(device)),
      context_(device_->open({.name = name, .receiver = this})),
      cache_(*context_),
      small_buffers_({.payload_size = BounceBuffer::small,
                      .chunk_items = 4,
                      .max_items = BounceBuffer::most_small,
                      .source = this}),
      large_buffers_({.payload_size = BounceBuffer::large,
                      .chunk_items = BounceBuffer::large_per_peer,
                      .max_items = 4 * BounceBuffer::large_per_peer,
                      .source = this}) {}

LocalExtent Rail::find_local(std::byte* start, std::size_t size) {
    Ref<Region> region = local_regions->find(*context_, start);
    if (!region) return cache_.find(start, size);
    return {region->start + region->size, region.get(), region};
}

BounceBuffer* Rail::take_bounce_buffer(bool large, bool peer_has_none) {
    try {
        BounceBuffer* buffer = large && !large_buffers_refused_ ? large_buffers_.get() : nullptr;
        if (buffer) return buffer;
    } catch (const Error& error) {
        large_buffers_refused_ = true;
        explain(Topic::btl, name(), " copies transfers in small pieces: ", error.what());
    }
    const bool may_take = peer_has_none || small_buffers_.in_use() < BounceBuffer::most_small / 2;
    return may_take ? small_buffers_.get() : nullptr;
}

void Rail::on_message(std::uint64_t source, std::uint8_t tag, ByteView payload) noexcept {
    if (tag != RailProbe::probe_tag) listener_.on_message(source, tag, payload);
}

void Rail::on_failure(Endpoint& peer, const Failure& failure) noexcept {
    // Without an owner, only the other side has connected; should we, our first post will fail.
    auto* owner = static_cast<Peer*>(peer.owner);
    if (owner && !(owner->probe_ && owner->probe_->doubts(peer))) port_.abandon(*owner, failure);
}

PayloadSource::Chunk Rail::acquire(std::size_t size) {
    std::unique_ptr<void, decltype(&std::free)> memory(
        std::aligned_alloc(cache_line, round_up(size, cache_line)), &std::free);
    if (!memory) fail(Status::no_memory, "no memory for ", size, " bytes of bounce buffers");
    Ref<Region> region =
        context_->register_memory(static_cast<std::byte*>(memory.get()), size, Access::local_write);
    return {static_cast<std::byte*>(memory.release()), size, region.detach()};
}

void Rail::release(const Chunk& chunk) noexcept {
    static_cast<Region*>(chunk.registration)->release();
    std::free(chunk.data);
}

}  // namespace farside::btl
