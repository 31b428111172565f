#include "mca/interfaces.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <fstream>
#include <memory>
#include <utility>

#include "mca/parameter.hpp"
#include "opal/bytes.hpp"
#include "opal/error.hpp"
#include "opal/system.hpp"

namespace farside::btl {
namespace {

constexpr std::uint8_t ipv4 = 4;
constexpr std::uint8_t ipv6 = 16;

std::string default_route_interface() {
    std::ifstream routes("/proc/net/route");
    std::string name;
    std::string destination;
    std::string rest;
    while (routes >> name >> destination && std::getline(routes, rest)) {
        if (destination == "00000000") return name;
    }
    return {};
}

bool is_listed(const Interface& interface, const std::vector<std::string>& list) {
    return std::any_of(list.begin(), list.end(), [&](const std::string& entry) {
        const auto subnet = Network::parse(entry);
        return subnet ? subnet->contains(interface.network) : entry == interface.name;
    });
}

void check_subnets(const std::vector<std::string>& list, std::string_view parameter) {
    for (const std::string& entry : list) {
        if (entry.find('/') == std::string::npos || Network::parse(entry)) continue;
        fail(Status::bad_argument, parameter, " holds \"", entry,
             "\", which is no subnet; write one as 10.1.0.0/16, or name an interface");
    }
}

/// Those of `interfaces` that satisfy `wanted`, each name once.
std::vector<Interface> select(const std::vector<Interface>& interfaces, auto wanted) {
    std::vector<Interface> selected;
    for (const Interface& interface : interfaces) {
        const auto same_name = [&](const Interface& other) { return other.name == interface.name; };
        if (wanted(interface) && std::none_of(selected.begin(), selected.end(), same_name)) {
            selected.push_back(interface);
        }
    }
    return selected;
}

[[noreturn]] void fail_for_lack_of_interfaces(const std::vector<Interface>& available,
                                              const InterfaceRules& rules) {
    std::string conditions;
    const auto add = [&](std::string_view what, const std::vector<std::string>& list) {
        if (list.empty()) return;
        conditions += concat(conditions.empty() ? "" : " and ", what);
        for (const auto& entry : list)
            conditions += concat(&entry == list.data() ? "" : ",", entry);
    };
    add("is in btl_tcp_if_include=", rules.include);
    add("is outside btl_tcp_if_exclude=", rules.exclude);
    if (!rules.only.empty()) add("matches FI_TCP_IFACE or FI_NET_IFACE=", {rules.only});
    if (conditions.empty()) conditions = "leads to other nodes";

    std::string names;
    for (const Interface& interface : select(available, [](const Interface&) { return true; })) {
        names += concat(names.empty() ? "" : ", ", interface.name);
    }
    fail(Status::unreachable, "no network interface ", conditions, "; this node has ",
         names.empty() ? "none that is up" : names.c_str(),
         ". Name one with \"--mca btl_tcp_if_include\"");
}

/// Whether packets for `network` would leave a node that has the addresses `local`. Container
/// bridges, for one, have the same address on every node.
bool is_foreign(const Network& network, std::span<const Network> local) {
    return !network.is_loopback() &&
           std::none_of(local.begin(), local.end(),
                        [&](const Network& other) { return other.same_host(network); });
}

}  // namespace

std::optional<Network> Network::of(const void* socket_address) {
    if (socket_address == nullptr) return std::nullopt;
    Network network;
    const auto take = [&](const auto& address) {
        network.size = sizeof address;
        network.prefix = 8 * sizeof address;
        std::memcpy(network.address.data(), &address, sizeof address);
        return network;
    };
    switch (load<sa_family_t>(socket_address)) {
        case AF_INET: return take(load<sockaddr_in>(socket_address).sin_addr);
        case AF_INET6: return take(load<sockaddr_in6>(socket_address).sin6_addr);
        default: return std::nullopt;
    }
}

std::optional<Network> Network::parse(std::string_view text) {
    const std::size_t slash = text.find('/');
    const std::string host(text.substr(0, slash));
    Network network;
    network.size = host.find(':') == std::string::npos ? ipv4 : ipv6;
    const int family = network.size == ipv4 ? AF_INET : AF_INET6;
    if (inet_pton(family, host.c_str(), network.address.data()) != 1) return std::nullopt;
    network.prefix = 8 * network.size;
    if (slash == std::string_view::npos) return network;

    const char* end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data() + slash + 1, end, network.prefix);
    if (error != std::errc{} || stop != end || network.prefix > 8 * network.size) {
        return std::nullopt;
    }
    return network;
}

bool Network::contains(const Network& host) const {
    if (size != host.size) return false;
    for (std::size_t byte = 0; byte < address.size(); ++byte) {
        const auto difference = static_cast<std::uint8_t>(address[byte] ^ host.address[byte]);
        if (difference != 0) return 8 * byte + std::countl_zero(difference) >= prefix;
    }
    return true;
}

bool Network::same_host(const Network& other) const {
    return size == other.size && address == other.address;
}

bool Network::is_loopback() const {
    if (size == ipv4) return address[0] == IN_LOOPBACKNET;
    return std::memcmp(address.data(), &in6addr_loopback, ipv6) == 0;
}

bool Network::is_link_local() const {
    return size == ipv6 && address[0] == 0xFE && (address[1] & 0xC0U) == 0x80;
}

std::vector<Interface> system_interfaces() {
    ifaddrs* first = nullptr;
    if (getifaddrs(&first) != 0) {
        fail(Status::transport_failed, "can't list the network interfaces: ", errno_text(errno));
    }
    const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);

    std::vector<Interface> interfaces;
    for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
        auto network = Network::of(entry->ifa_addr);
        const auto mask = Network::of(entry->ifa_netmask);
        const bool running = (entry->ifa_flags & IFF_RUNNING) != 0;
        if (!running || !network || !mask || network->is_link_local()) continue;
        network->prefix = 0;
        for (const std::uint8_t byte : mask->address) network->prefix += std::popcount(byte);
        interfaces.push_back({entry->ifa_name, *network});
    }
    const std::string routed = default_route_interface();
    std::stable_sort(interfaces.begin(), interfaces.end(), [&](const auto& a, const auto& b) {
        return std::pair(a.name != routed, a.network.size) <
               std::pair(b.name != routed, b.network.size);
    });
    return interfaces;
}

InterfaceRules users_interface_rules(bool single_node) {
    InterfaceRules rules;
    rules.single_node = single_node;
    rules.only = environment("FI_TCP_IFACE").value_or(environment("FI_NET_IFACE").value_or(""));
    rules.include = mca::parse_list(mca::user_setting("btl_tcp_if_include").value_or(""));
    const std::string exclude = mca::user_setting("btl_tcp_if_exclude").value_or("");
    const bool open_mpi_default = exclude == "127.0.0.1/8,sppp";
    if (rules.include.empty() && !open_mpi_default) rules.exclude = mca::parse_list(exclude);
    const std::string devices =
        environment("UCX_NET_DEVICES")
            .value_or(environment("MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE").value_or(""));
    if (!trim(devices).starts_with('^')) {
        rules.preferred = mca::parse_list(devices);
    } else if (rules.include.empty()) {
        std::ranges::copy(mca::parse_list(trim(devices).substr(1)),
                          std::back_inserter(rules.exclude));
    }
    return rules;
}

std::vector<Interface> choose_interfaces(const std::vector<Interface>& available,
                                         const InterfaceRules& rules) {
    check_subnets(rules.include, "btl_tcp_if_include");
    check_subnets(rules.exclude, "btl_tcp_if_exclude");

    // Excluding one address of an interface excludes the interface.
    const auto is_excluded = [&](const Interface& interface) {
        return std::any_of(available.begin(), available.end(), [&](const Interface& other) {
            return other.name == interface.name && is_listed(other, rules.exclude);
        });
    };
    const auto is_allowed = [&](const Interface& interface) {
        if (!rules.only.empty() && interface.name != rules.only) return false;
        return rules.include.empty() ? !is_excluded(interface)
                                     : is_listed(interface, rules.include);
    };
    const auto allowed = [&](bool loopback) {
        return select(available, [&](const Interface& interface) {
            return interface.network.is_loopback() == loopback && is_allowed(interface);
        });
    };

    std::vector<Interface> chosen = allowed(false);
    std::vector<Interface> loopback = allowed(true);
    if (!rules.include.empty() || !rules.only.empty()) {
        chosen.insert(chosen.end(), loopback.begin(), loopback.end());
    } else if (rules.single_node && (!loopback.empty() || rules.exclude.empty())) {
        chosen = std::move(loopback);
    } else {
        chosen.insert(chosen.end(), loopback.begin(), loopback.end());
        // With host names of their own, a job's ranks may seem to be apart and have only loopback.
        std::vector<Interface> preferred =
            select(chosen, [&](const Interface& each) { return is_listed(each, rules.preferred); });
        if (!preferred.empty()) {
            chosen = std::move(preferred);
        } else if (chosen.size() > loopback.size()) {
            chosen.resize(chosen.size() - loopback.size());
        }
    }
    if (chosen.empty()) fail_for_lack_of_interfaces(available, rules);
    return chosen;
}

bool should_pair(const Attachment& ours, const Attachment& theirs, bool same_node) {
    const Network& our = ours.networks[ours.index];
    const Network& their = theirs.networks[theirs.index];

    const auto usable = [&](const Network& a, const Network& b) {
        if (a.size != b.size) return false;
        return same_node || (is_foreign(a, theirs.networks) && is_foreign(b, ours.networks));
    };
    const auto direct = [&](const Network& a, const Network& b) {
        return usable(a, b) && (same_node ? a.same_host(b) : a.contains(b) && b.contains(a));
    };
    if (direct(our, their)) return true;
    if (!usable(our, their)) return false;

    // Any direct pair is better, and so is a pair with a lower sum of ranks. Of two pairs with the
    // same sum both are kept, which is what makes the answer the same on both sides.
    for (std::size_t i = 0; i < ours.networks.size(); ++i) {
        for (std::size_t j = 0; j < theirs.networks.size(); ++j) {
            const Network& a = ours.networks[i];
            const Network& b = theirs.networks[j];
            if (direct(a, b) || (usable(a, b) && i + j < ours.index + theirs.index)) return false;
        }
    }
    return true;
}

}  // namespace farside::btl
