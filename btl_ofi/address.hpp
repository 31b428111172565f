#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "mca/interfaces.hpp"
#include "mca/oob.hpp"
#include "opal/bytes.hpp"

namespace farside::btl::ofi {

/// What a context tells its peers.
struct Address {
    struct Identity {
        std::uint64_t secret;
        std::uint64_t node;
        std::uint64_t protocol;  ///< equal where provider and message size are
        std::uint64_t source;    ///< the context's name, which its messages bear
        std::int32_t process;
        std::uint16_t network_index;
        std::uint16_t network_count;
        oob::Address oob;
    };

    Identity identity{};
    std::vector<Network> networks;  ///< of all the process's devices; empty without IP
    Bytes name;                     ///< the provider's

    /// Nothing if `bytes` are malformed.
    static std::optional<Address> decode(ByteView bytes);
    [[nodiscard]] Bytes encode() const;

    [[nodiscard]] bool reaches(const Address& peer, bool node_local) const;
};

}  // namespace farside::btl::ofi
