#pragma once

// IP addresses and interfaces, and which of them to use.

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "opal/api.hpp"

namespace farside::btl {

/// An IP address, and the subnet around it. It travels in contexts' addresses.
struct FARSIDE_API Network {
    std::uint8_t size = 0;    ///< bytes of address: 4 or 16
    std::uint8_t prefix = 0;  ///< bits that name the subnet
    std::array<std::uint8_t, 16> address{};

    /// The host in a sockaddr of either IP family.
    static std::optional<Network> of(const void* socket_address);
    /// "10.1.0.0/16", or "fd00::/64".
    static std::optional<Network> parse(std::string_view text);

    [[nodiscard]] bool contains(const Network& host) const;
    [[nodiscard]] bool same_host(const Network& other) const;
    [[nodiscard]] bool is_loopback() const;
    [[nodiscard]] bool is_link_local() const;
};

struct Interface {
    std::string name;
    Network network;
};

/// An entry for each usable address of each interface that is up. The default route's come first,
/// and IPv4 before IPv6.
FARSIDE_API std::vector<Interface> system_interfaces();

/// What the user said about interfaces. Lists hold names and subnets.
struct InterfaceRules {
    std::vector<std::string> include;  ///< btl_tcp_if_include
    std::vector<std::string> exclude;  ///< btl_tcp_if_exclude
    std::string only;                  ///< FI_TCP_IFACE or the like
    bool single_node = false;
    std::vector<std::string> preferred{};  ///< the MPI's own devices, which count where they exist
};

/// The rules in force. Either of FI_TCP_IFACE and FI_NET_IFACE gives `only`, and UCX_NET_DEVICES
/// `preferred`.
FARSIDE_API InterfaceRules users_interface_rules(bool single_node);

/// The interfaces to listen on, with one address each and loopback last.
/// Throws if the rules are malformed or leave none.
FARSIDE_API std::vector<Interface> choose_interfaces(const std::vector<Interface>& available,
                                                     const InterfaceRules& rules);

/// All the networks that a process listens on, best first, and which of them is meant.
struct Attachment {
    std::span<const Network> networks;
    std::size_t index;
};

/// Whether to pair two processes' interfaces; both sides get the same answer. Across nodes, every
/// pair on one subnet will do. Failing any, routers are trusted to join the two best interfaces.
FARSIDE_API bool should_pair(const Attachment& ours, const Attachment& theirs, bool same_node);

}  // namespace farside::btl
