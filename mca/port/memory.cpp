// Opening memory to peers, and starting operations on theirs.

#include "mca/port/transfer.hpp"
#include "mca/port/wire.hpp"

namespace farside::btl {

Exposure::~Exposure() {
    for (const Registration& each : registrations_) each.listed_in->remove_exposed(*each.region);
}

Ref<Exposure> Port::expose(std::byte* start, std::size_t size) {
    Ref<Exposure> exposure = make<Exposure>();
    RailList key{.number = size, .parts = {}};
    for (const auto& rail : rails_) {
        RailList::Part& part = key.parts.emplace_back();
        if (size == 0 || (rail->roles & (carries_data | serves_atomics)) == 0) continue;
        Context& context = rail->context();
        exposure->registrations_.push_back({Ref(context),
                                            context.register_memory(start, size, Access::remote),
                                            rail->local_regions});
        Region& region = *exposure->registrations_.back().region;
        if (rail->capabilities().needs_local_region) rail->local_regions->add_exposed(region);
        part = {rail->roles, region.key};
    }
    exposure->key = encode(key);
    return exposure;
}

Ref<RemoteMemory> Port::import(Peer& peer, ByteView key) {
    const std::optional<RailList> address = decode_rail_list(peer.address_);
    const std::optional<RailList> keys = decode_rail_list(key);
    if (!address || !keys || keys->parts.size() != address->parts.size()) {
        fail(Status::bad_argument, "a memory key of ", key.size(), " bytes is not one of peer ",
             peer.name_, "'s");
    }

    const auto lane_over = [&](const Path& path) {
        Context& context = path.rail->context();
        Endpoint& endpoint = context.connect(address->parts[path.far_rail].bytes);
        endpoint.owner = &peer;
        peer.transfer_ends_.emplace(&context, &endpoint);
        return RemoteMemory::Lane{Ref(context),
                                  context.import_key(endpoint, keys->parts[path.far_rail].bytes),
                                  path.rail, &endpoint};
    };

    Ref<RemoteMemory> memory = make<RemoteMemory>();
    memory->peer_ = &peer;
    memory->size_ = keys->number;
    if (memory->size_ == 0) return memory;

    const Route& route = peer.route_;
    for (const Path& path : route.data) {
        memory->data_.push_back(lane_over(path));
        if (path == route.atomics) memory->atomics_ = memory->data_.back();

        // A transfer that finds no buffer can only fail, so the first are made now.
        if (!path.rail->capabilities().needs_local_region) continue;
        if (BounceBuffer* buffer = path.rail->take_bounce_buffer(false))
            path.rail->give_back(*buffer);
    }
    if (route.atomics && !memory->atomics_.rail) memory->atomics_ = lane_over(*route.atomics);
    return memory;
}

Transfer& Port::new_transfer(Peer& peer, const RemoteMemory& memory, std::uint64_t offset,
                             std::size_t size, Rdma support, const char* operation,
                             Completion& done) {
    if (support == Rdma::none) {
        fail(Status::unsupported, "no device that reaches peer ", peer.name_, " has ", operation);
    }
    if (memory.peer_ != &peer) {
        fail(Status::bad_argument, operation, " on memory that is not peer ", peer.name_, "'s");
    }
    if (size == 0) fail(Status::bad_argument, operation, " of no bytes");
    if (offset > memory.size_ || size > memory.size_ - offset) {
        fail(Status::out_of_range, operation, " of ", size, " bytes at offset ", offset,
             " passes the end of the peer's ", memory.size_, " bytes");
    }
    Transfer* transfer = pools_->transfers.get();
    if (!transfer) fail(Status::no_memory, "no memory to keep track of another ", operation);
    transfer->aim(*this, peer, memory, offset, size, done);
    return *transfer;
}

void Port::put(Peer& peer, const std::byte* from, std::size_t size, const RemoteMemory& memory,
               std::uint64_t offset, Completion& done) {
    new_transfer(peer, memory, offset, size, peer.capabilities_.put, "put", done).put(from);
}

void Port::get(Peer& peer, std::byte* to, std::size_t size, const RemoteMemory& memory,
               std::uint64_t offset, Completion& done) {
    new_transfer(peer, memory, offset, size, peer.capabilities_.get, "get", done).get(to);
}

void Port::atomic(Peer& peer, const Atomic& operation, const RemoteMemory& memory,
                  std::uint64_t offset, std::uint64_t& result, Completion& done) {
    new_transfer(peer, memory, offset, sizeof result, peer.capabilities_.atomics, "atomics", done)
        .atomic(operation, result);
}

}  // namespace farside::btl
