#include "btl_uct/policy.hpp"

#include <algorithm>

#include "btl_uct/parameters.hpp"
#include "opal/system.hpp"

namespace farside::btl::uct {
namespace {

/// Where UCX itself changes from RC to DC. However so many ranks are placed, all pairs take at most
/// 16,384 of a node's 131,072 queue pairs, which leaves room for several contexts and for the MPI.
/// It depends on nothing but the job's size, so that all nodes choose alike.
constexpr std::size_t most_ranks_for_rc = 256;

bool contains(const std::vector<std::string>& names, std::string_view name) {
    return std::find(names.begin(), names.end(), name) != names.end();
}

}  // namespace

Policy::Policy(const Query& query) : query_(query), transports_(parameters::transports.get()) {
    for (const std::string& name : transports_) {
        const auto is_it = [&](const Transport& known) { return name == known.name; };
        if (std::none_of(transports.begin(), transports.end(), is_it)) {
            fail(Status::bad_argument, "btl_uct_transports names \"", name,
                 "\"; choose from posix, sysv, cma, rc_mlx5, dc_mlx5, rc_verbs and tcp");
        }
    }
    read_devices();
}

void Policy::read_devices() {
    devices_ = parameters::devices.get();
    devices_from_ = parameters::devices.name;
    if (devices_.empty()) {
        devices_from_ = "UCX_NET_DEVICES";
        devices_ = mca::parse_list(environment("UCX_NET_DEVICES").value_or(""));
    }
    if (contains(devices_, "all")) devices_.clear();
    excludes_ = !devices_.empty() && devices_.front().starts_with('^');
    if (excludes_) devices_.front().erase(0, 1);
}

bool Policy::prefers_dc() const { return query_.ranks > most_ranks_for_rc; }

bool Policy::allows(const Transport& transport) const {
    if (!transports_.empty()) return contains(transports_, transport.name);
    return !transport.on_request &&
           (!transport.is_network() || !query_.single_node || names_devices());
}

std::vector<const Transport*> Policy::allowed_transports() const {
    std::vector<const Transport*> allowed;
    for (const Transport& transport : transports) {
        if (!allows(transport)) continue;
        const bool goes_first = transport.is_dc() && prefers_dc();
        allowed.insert(
            goes_first ? std::ranges::find_if(allowed, &Transport::is_network) : allowed.end(),
            &transport);
    }
    return allowed;
}

std::string Policy::objection(const Resource& resource) const {
    const Transport& transport = *resource.transport;
    if (!transport.is_network()) return {};
    const bool listed =
        contains(devices_, resource.device) || contains(devices_, resource.hardware());
    if (!devices_.empty() && listed == excludes_) return concat(devices_from_, " leaves it out");
    if (transport.family == Family::infiniband && transports_.empty() &&
        !mca::ucx_allows_transport(transport.name)) {
        return "UCX_TLS leaves it out";
    }
    if (names_devices()) return {};
    if (transport.family == Family::sockets && query_.single_node && !resource.is_loopback())
        return "a job on one node stays on loopback";
    const mca::Adapter* adapter = mca::find_adapter(adapters_, resource.device);
    if (adapter && adapter->fabric == mca::Fabric::omni_path)
        return "on Omni-Path the kernel emulates verbs, and btl_uct_devices doesn't name it";
    return {};
}

}  // namespace farside::btl::uct
