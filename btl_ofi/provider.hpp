#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "btl_ofi/library.hpp"

namespace farside::btl::ofi {

/// What we know of a provider beyond what it says of itself.
struct Provider {
    enum class Kind : std::uint8_t { sockets, verbs, shared_memory, other };

    /// `name` is as the library or a user writes it: "tcp", "verbs;ofi_rxm".
    explicit Provider(std::string_view name);

    /// `net`, which became `tcp` in 1.18. It refuses a post only for want of a connection.
    [[nodiscard]] bool native_sockets() const { return kind == Kind::sockets && !over_rxm; }

    std::string core;  ///< the name without utility providers
    Kind kind = Kind::other;
    bool over_rxm = false;
};

/// The provider's reliable datagram endpoints, with as many optional features and as few demands
/// as it allows. Empty if it has none that will do. Needs a SetupScope.
std::vector<Handle<fi_info>> find_endpoints(std::string_view provider_name);

/// What a device made from `info` can do. Needs a SetupScope.
Capabilities capabilities_of(fi_info& info);

}  // namespace farside::btl::ofi
