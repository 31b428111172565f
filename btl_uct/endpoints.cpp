#include "btl_uct/endpoints.hpp"

namespace farside::btl::uct {
namespace {

std::string_view as_key(ByteView address) {
    return {reinterpret_cast<const char*>(address.data()), address.size()};
}

Address parse_or_fail(ByteView packed) {
    if (const std::optional<Address> address = Address::parse(packed)) return *address;
    fail(Status::bad_argument,
         "a peer's address is not one of uct's; all ranks must run the same version of Farside");
}

}  // namespace

Endpoint::Endpoint(ByteView packed)
    : packed_address(packed.begin(), packed.end()), address(parse_or_fail(packed_address)) {}

Endpoint& Endpoints::find(ByteView address) {
    if (const auto known = by_address_.find(as_key(address)); known != by_address_.end()) {
        return *known->second;
    }
    const auto peer = make<Endpoint>(address);
    return *by_address_.emplace(as_key(peer->packed_address), peer).first->second;
}

Endpoint& Endpoints::request(ByteView address) {
    Endpoint& peer = find(address);
    if (!std::exchange(peer.requested, true) && peer.failure) unreported_.push(peer);
    return peer;
}

void Endpoints::fail(Endpoint& peer, ucs_status_t code) noexcept {
    if (peer.failure) return;
    peer.failure = failure_of(code);
    peer.ready = false;
    if (peer.requested) unreported_.push(peer);
}

void Endpoints::fail(uct_ep_h handle, ucs_status_t code) noexcept {
    for (const auto& [address, peer] : by_address_) {
        // The auxiliary endpoint is of no more account once the handshake is over.
        const bool is_auxiliary = !peer->ready && peer->handshake.auxiliary.get() == handle;
        if (peer->handle.get() == handle || is_auxiliary) return fail(*peer, code);
    }
}

void Endpoints::fail_all(ucs_status_t code) noexcept {
    for (const auto& [address, peer] : by_address_) fail(*peer, code);
}

unsigned Endpoints::report_failures(Receiver& receiver) noexcept {
    unsigned count = 0;
    for (; Endpoint* peer = unreported_.pop(); ++count) {
        retire(*peer);
        receiver.on_failure(*peer, peer->failure);
    }
    return count;
}

void Endpoints::close() noexcept {
    for (const auto& [address, peer] : by_address_) {
        peer->handle.reset();
        peer->handshake.auxiliary.reset();
    }
}

}  // namespace farside::btl::uct
