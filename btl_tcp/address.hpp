#pragma once

#include <optional>
#include <vector>

#include "mca/interfaces.hpp"
#include "opal/bytes.hpp"

namespace farside::btl::tcp {

struct Address {
    struct Identity {
        std::uint64_t secret = 0;
        std::uint64_t node = 0;
        std::uint16_t version = 0x7401;
        std::uint16_t port = 0;
        std::uint16_t bell_port = 0;
        std::uint16_t network_index = 0;
    };

    /// Nothing unless `bytes` is a whole address of this version.
    static std::optional<Address> decode(ByteView bytes) {
        if (bytes.size() < sizeof(Identity)) return std::nullopt;
        Address address{load<Identity>(bytes.data()), {}};
        for (bytes = bytes.subspan(sizeof(Identity)); bytes.size() >= sizeof(Network);
             bytes = bytes.subspan(sizeof(Network))) {
            address.networks.push_back(load<Network>(bytes.data()));
        }
        const bool is_sound = bytes.empty() && address.identity.version == Identity{}.version &&
                              address.identity.network_index < address.networks.size();
        return is_sound ? std::optional(std::move(address)) : std::nullopt;
    }

    [[nodiscard]] Bytes encode() const {
        Bytes bytes(sizeof identity + networks.size() * sizeof(Network));
        store(bytes.data(), identity);
        std::memcpy(&bytes[sizeof identity], networks.data(), bytes.size() - sizeof identity);
        return bytes;
    }

    [[nodiscard]] const Network& host() const noexcept { return networks[identity.network_index]; }

    [[nodiscard]] bool reaches(const Address& peer) const {
        return should_pair({networks, identity.network_index},
                           {peer.networks, peer.identity.network_index},
                           peer.identity.node == identity.node);
    }

    Identity identity;
    std::vector<Network> networks;  ///< all that its process listens on
};

}  // namespace farside::btl::tcp
