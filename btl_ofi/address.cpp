#include "btl_ofi/address.hpp"

#include <algorithm>

namespace farside::btl::ofi {

std::optional<Address> Address::decode(ByteView bytes) {
    if (bytes.size() < sizeof(Identity)) return std::nullopt;
    Address address;
    address.identity = load<Identity>(bytes.data());
    bytes = bytes.subspan(sizeof(Identity));

    const std::size_t count = address.identity.network_count;
    if (bytes.size() <= count * sizeof(Network)) return std::nullopt;
    if (count != 0 && address.identity.network_index >= count) return std::nullopt;
    for (std::size_t i = 0; i < count; ++i) {
        address.networks.push_back(load<Network>(bytes.data()));
        bytes = bytes.subspan(sizeof(Network));
    }
    address.name.assign(bytes.begin(), bytes.end());
    return address;
}

Bytes Address::encode() const {
    const ByteView listed = std::as_bytes(std::span(networks));
    Bytes bytes(sizeof identity + listed.size() + name.size());
    store(bytes.data(), identity);
    std::copy(name.begin(), name.end(),
              std::copy(listed.begin(), listed.end(), bytes.data() + sizeof identity));
    return bytes;
}

bool Address::reaches(const Address& peer, bool node_local) const {
    if (peer.identity.protocol != identity.protocol) return false;
    const bool same_node = peer.identity.node == identity.node;
    if (networks.empty() || peer.networks.empty()) return same_node || !node_local;
    return should_pair({networks, identity.network_index},
                       {peer.networks, peer.identity.network_index}, same_node);
}

}  // namespace farside::btl::ofi
