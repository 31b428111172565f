// ob1's puts and gets. Memory is registered for one message, and never cached. Whatever goes wrong
// here, ob1 sends the data as messages instead.

#include <algorithm>

#include "opal/log.hpp"
#include "openmpi/btl/bridge.hpp"

namespace farside::openmpi {
namespace {

/// The start of a handle; the port's key follows.
struct HandleHeader {
    std::uint64_t base;
    std::uint64_t key_size;
};

constexpr std::size_t longest_key = FARSIDE_BTL_HANDLE_SIZE - sizeof(HandleHeader);

}  // namespace

void* Bridge::expose(BridgePeer& peer, std::byte* start, std::size_t size) {
    const std::scoped_lock lock(lock_);
    const btl::Capabilities& can = port_.capabilities(*peer.port_peer);
    const btl::Rdma means = offer().get ? can.get : can.put;
    if (means == btl::Rdma::none || size < can.rdma_threshold) return nullptr;

    Ref<btl::Exposure> exposure = port_.expose(start, size);
    const Bytes& key = exposure->key;
    if (key.size() > longest_key) {
        fail(Status::unsupported, "the keys of all rails take ", key.size(),
             " bytes, and ob1 has room for ", longest_key);
    }
    Bytes handle(FARSIDE_BTL_HANDLE_SIZE);
    store(handle.data(), HandleHeader{reinterpret_cast<std::uintptr_t>(start), key.size()});
    std::copy(key.begin(), key.end(), &handle[sizeof(HandleHeader)]);
    void* const id = handle.data();
    exposures_.try_emplace(id, std::move(handle), std::move(exposure));
    return id;
}

void Bridge::deregister(void* handle) noexcept {
    const std::scoped_lock lock(lock_);
    exposures_.erase(handle);
}

void Bridge::transfer(BridgePeer& peer, const farside_btl_transfer& request) {
    const auto* handle = static_cast<const std::byte*>(request.remote_handle);
    const auto header = load<HandleHeader>(handle);
    const ByteView key(handle + sizeof header, std::min<std::size_t>(header.key_size, longest_key));
    auto* local = static_cast<std::byte*>(request.local);

    const std::scoped_lock lock(lock_);
    BridgeTransfer* transfer = transfers_.get();
    if (!transfer) throw std::bad_alloc();
    std::memcpy(transfer->note, request.note, settings_.note_size);
    try {
        transfer->memory = port_.import(*peer.port_peer, key);
        const std::uint64_t offset = request.remote - header.base;
        const btl::OperationFlags flags{.context = transfer, .entry = true};
        const std::span buffer(local, request.size);
        std::ignore =
            request.is_put
                ? completions_.write(*peer.port_peer, buffer, *transfer->memory, offset, flags)
                : completions_.read(*peer.port_peer, buffer, *transfer->memory, offset, flags);
    } catch (const std::exception& error) {
        // ob1 takes a refusal for a passing shortage, and only a failed completion for a failure.
        transfers_ended_.push({.context = transfer, .failure = {Status::transport_failed}});
        explain(Topic::btl, settings_.name, " sends ", request.size,
                " bytes as messages: ", error.what());
    }
}

void Bridge::finish_transfer(const btl::Entry& entry) noexcept {
    auto& transfer = *static_cast<BridgeTransfer*>(entry.context);
    if (!entry.failure) bytes_by_rdma_ += entry.length;
    transfer.memory = {};
    call_up([&] { farside_btl_on_transferred(transfer.note, !entry.failure); });
    transfers_.put(transfer);
}

}  // namespace farside::openmpi
