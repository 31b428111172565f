// Opening memory to peers, and starting operations on theirs.

#include "mca/port/transfer.hpp"
#include "mca/port/wire.hpp"

namespace farside::btl {
namespace {

constexpr bool lies_within(std::uint64_t offset, std::size_t size, std::uint64_t room) noexcept {
    return offset <= room && size <= room - offset;
}

void check_bounds(const char* operation, std::uint64_t offset, std::size_t size,
                  std::uint64_t room) {
    if (size == 0) fail(Status::bad_argument, operation, " of no bytes");
    if (!lies_within(offset, size, room)) {
        fail(Status::out_of_range, operation, " of ", size, " bytes at offset ", offset,
             " passes the end of the peer's ", room, " bytes");
    }
}

}  // namespace

Exposure::~Exposure() {
    for (const Registration& each : registrations_) each.listed_in->remove_exposed(*each.region);
}

Ref<Exposure> Port::expose(std::byte* start, std::size_t size, Ordering ordering) {
    const auto register_with = [&](Context& context) {
        return ordering == Ordering::relaxed ? context.register_relaxed(start, size)
                                             : context.register_memory(start, size, Access::remote);
    };
    // The caches may be what has used up the locked-memory limit.
    const auto insist_on = [&](Context& context) {
        try {
            return register_with(context);
        } catch (const Error&) {
            bool has_unpinned = false;
            for (const auto& rail : rails_) has_unpinned |= rail->cache().clear();
            if (!has_unpinned) throw;
        }
        return register_with(context);
    };

    Ref<Exposure> exposure = make<Exposure>();
    RailList key{.number = size, .parts = {}};
    for (const auto& rail : rails_) {
        RailList::Part& part = key.parts.emplace_back();
        if (size == 0 || (rail->roles & (carries_data | serves_atomics)) == 0) continue;
        Context& context = rail->context();
        exposure->registrations_.push_back({Ref(context), insist_on(context), rail->local_regions});
        Region& region = *exposure->registrations_.back().region;
        if (rail->capabilities().needs_local_region) rail->local_regions->add_exposed(region);
        part = {rail->roles, region.key};
    }
    exposure->key = encode(key);
    if (exposure->key.size() > Exposure::max_key_size) {
        fail(Status::unsupported, "the keys of ", rails_.size(), " devices take ",
             exposure->key.size(), " bytes, and there is room for ", Exposure::max_key_size,
             ". Choose fewer devices.");
    }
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
        if (BounceBuffer* buffer = path.rail->take_bounce_buffer(false, true))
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
    check_bounds(operation, offset, size, memory.size_);
    Transfer* transfer = pools_->transfers.get();
    if (!transfer) fail(Status::no_memory, "no memory to keep track of another ", operation);
    transfer->aim(*this, peer, memory, offset, size, done);
    return *transfer;
}

bool Port::put(Peer& peer, const std::byte* from, std::size_t size, const RemoteMemory& memory,
               std::uint64_t offset, Completion& done) {
    const bool goes_inline = size - 1 < peer.max_inline_ && memory.peer_ == &peer &&
                             lies_within(offset, size, memory.size_) && peer.transfers_.empty();
    InlinePut* put = goes_inline ? pools_->inline_puts.get() : nullptr;
    if (!put) return put_in_pieces(peer, from, size, memory, offset, done, Posted::try_again);

    const RemoteMemory::Lane& lane = memory.data_[peer.lanes_.front()];
    const Posted posted = lane.context->put(*lane.endpoint, {const_cast<std::byte*>(from), size},
                                            {lane.key.get(), offset}, *put);
    if (posted != Posted::in_flight) [[unlikely]] {
        pools_->inline_puts.put(*put);
        return put_in_pieces(peer, from, size, memory, offset, done, posted);
    }
    put->await(peer, *lane.rail, size, done);
    return true;
}

[[gnu::noinline]] bool Port::put_in_pieces(Peer& peer, const std::byte* from, std::size_t size,
                                           const RemoteMemory& memory, std::uint64_t offset,
                                           Completion& done, Posted tried_inline) {
    Transfer& transfer =
        new_transfer(peer, memory, offset, size, peer.capabilities_.put, "put", done);
    if (tried_inline == Posted::try_again) return transfer.put(from);
    transfer.end_inline_put(tried_inline);
    return true;
}

void Port::get(Peer& peer, std::byte* to, std::size_t size, const RemoteMemory& memory,
               std::uint64_t offset, Completion& done) {
    new_transfer(peer, memory, offset, size, peer.capabilities_.get, "get", done).get(to);
}

void Port::atomic(Peer& peer, const Atomic& operation, const RemoteMemory& memory,
                  std::uint64_t offset, std::uint64_t& result, Completion& done) {
    new_transfer(peer, memory, offset, sizeof result, peer.capabilities_.atomics, "atomics", done)
        .atomic(operation, result, {}, 0);
}

void Port::atomic_then_get(Peer& peer, const Atomic& operation, const RemoteMemory& memory,
                           std::uint64_t offset, std::uint64_t& result, std::span<std::byte> to,
                           std::uint64_t get_offset, Completion& done) {
    check_bounds("get", get_offset, to.size(), memory.size_);
    const bool has_get =
        memory.atomics_.rail && memory.atomics_.rail->capabilities().get != Rdma::none;
    Transfer& transfer =
        new_transfer(peer, memory, offset, sizeof result,
                     has_get ? peer.capabilities_.atomics : Rdma::none, "atomics and get", done);
    begin_batch();
    transfer.atomic(operation, result, to, get_offset);
    end_batch();
}

void Port::begin_batch() noexcept {
    for (const auto& rail : rails_) rail->context().begin_batch();
}

void Port::end_batch() noexcept {
    for (const auto& rail : rails_) rail->context().end_batch();
}

}  // namespace farside::btl
