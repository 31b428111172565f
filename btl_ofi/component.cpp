// Chooses a provider, and makes a device of each interface that it may use.

#include <algorithm>
#include <string>
#include <vector>

#include "btl_ofi/device.hpp"
#include "btl_ofi/parameters.hpp"
#include "mca/fabrics.hpp"
#include "opal/log.hpp"

namespace farside::btl::ofi {
namespace {

using Kind = Provider::Kind;
using Endpoints = std::vector<Handle<fi_info>>;
using Devices = std::vector<Ref<btl::Device>>;

/// The providers that the user asked for, if any. The library itself hides what FI_PROVIDER omits.
std::vector<std::string> requested_providers() {
    std::vector<std::string> names = parameters::provider_include.get();
    const std::string filter = environment("FI_PROVIDER").value_or("");
    if (names.empty() && !filter.starts_with('^')) names = mca::parse_list(filter);
    for (std::string& name : names) name = lower_case(name);
    std::erase_if(names, [](const std::string& name) { return name.starts_with("ofi_"); });
    return names;
}

std::vector<std::string> providers_to_try(const Query& query) {
    std::vector<std::string> names = requested_providers();
    if (names.empty()) {
        // An adapter listens beyond loopback.
        if (!query.single_node || environment("FI_VERBS_IFACE") ||
            environment("FI_VERBS_DEVICE_NAME"))
            names = {"efa", "cxi", "opx", "psm2", "verbs"};
        names.insert(names.end(), {"net", "tcp"});
    }
    if (query.fabric_only) {
        std::erase_if(names, [](const auto& name) { return Provider(name).kind == Kind::sockets; });
    }
    return names;
}

/// libfabric's own variable, which users set with it in mind, replaces Open MPI's lists.
InterfaceRules interface_rules(const Provider& provider, const Query& query) {
    InterfaceRules rules = users_interface_rules(query.single_node);
    if (provider.core == "net") rules.only = environment("FI_NET_IFACE").value_or(rules.only);
    if (!rules.only.empty()) rules.include = rules.exclude = {};
    return rules;
}

const fi_info* endpoint_on(const Network& network, const Endpoints& endpoints) {
    for (const auto& info : endpoints) {
        const auto source = Network::of(info->src_addr);
        if (source && source->same_host(network)) return info.get();
    }
    return nullptr;
}

/// On Omni-Path, verbs is the kernel's emulation, where each post is a system call.
bool is_emulated_verbs(const std::string& adapter_name) {
    const std::vector<mca::Adapter> adapters = mca::active_adapters();
    const mca::Adapter* adapter = mca::find_adapter(adapters, adapter_name);
    return adapter != nullptr && adapter->fabric == mca::Fabric::omni_path;
}

/// For providers with IP addresses.
Devices devices_by_interface(const Endpoints& endpoints, const Provider& provider,
                             const Query& query) {
    std::vector<Interface> interfaces = system_interfaces();
    if (provider.kind == Kind::sockets) {
        interfaces = choose_interfaces(interfaces, interface_rules(provider, query));
    }

    std::vector<Ref<Device>> devices;
    std::vector<Network> networks;
    for (const Interface& interface : interfaces) {
        const fi_info* info = endpoint_on(interface.network, endpoints);
        if (info == nullptr) continue;
        const std::string hardware =
            provider.kind == Kind::sockets ? interface.name : info->domain_attr->name;
        const auto taken = [&](const Ref<Device>& device) { return device->hardware == hardware; };
        if (std::any_of(devices.begin(), devices.end(), taken)) continue;
        if (provider.kind == Kind::verbs && requested_providers().empty() &&
            is_emulated_verbs(hardware)) {
            explain(Topic::btl, "ofi passes over verbs/", hardware, ": it is Omni-Path");
            continue;
        }
        devices.push_back(make<Device>(*info, hardware));
        devices.back()->network_index = networks.size();
        networks.push_back(interface.network);
    }
    for (const auto& device : devices) device->networks = networks;

    Devices found(devices.begin(), devices.end());
    if (provider.kind == Kind::verbs) {
        std::vector<std::string> adapters;
        for (const auto& device : found) adapters.push_back(device->hardware);
        mca::order_rails(found, adapters);
    }
    return found;
}

/// For a fabric on which every adapter reaches every other: one adapter, as in the MPIs.
Ref<Device> device_for_rank(const Endpoints& endpoints, const Query& query) {
    std::vector<std::string> adapters;
    std::vector<const fi_info*> infos;
    for (const auto& info : endpoints) {
        std::string_view name = info->domain_attr->name;
        if (constexpr std::string_view efa_suffix = "-rdm"; name.ends_with(efa_suffix))
            name.remove_suffix(efa_suffix.size());
        if (std::ranges::find(adapters, name) != adapters.end()) continue;
        adapters.emplace_back(name);
        infos.push_back(info.get());
    }
    const std::size_t chosen = mca::adapter_order(adapters, query.local_rank).front();
    return make<Device>(*infos[chosen], adapters[chosen]);
}

Devices find_devices(const std::string& provider_name, const Query& query) {
    const Endpoints endpoints = find_endpoints(provider_name);
    if (endpoints.empty()) return {};
    const fi_info& best = *endpoints.front();
    const Provider provider(best.fabric_attr->prov_name);
    switch (provider.kind) {
        case Kind::sockets:
        case Kind::verbs: return devices_by_interface(endpoints, provider, query);
        case Kind::shared_memory: return {make<Device>(best, "")};
        case Kind::cxi:
        case Kind::efa: return {device_for_rank(endpoints, query)};
        case Kind::omni_path:  // whose providers spread the ranks over the adapters themselves
        case Kind::other: break;
    }
    // Nothing tells us which of an unknown provider's adapters are joined, so take only one.
    return {make<Device>(best, best.domain_attr->name)};
}

class Component final : public btl::Component {
public:
    [[nodiscard]] int priority() const override { return 20; }
    [[nodiscard]] mca::Parameters parameters() const override { return parameters::all; }

    Devices discover(const Query& query) override {
        const SetupScope scope(query.ranks);
        std::string tried;
        for (const std::string& name : providers_to_try(query)) {
            Devices devices = find_devices(name, query);
            for (const auto& device : devices) static_cast<Device&>(*device).query = query;
            if (!devices.empty()) return devices;
            explain(Topic::btl, "ofi: the provider ", name, " has no usable device");
            tried += concat(tried.empty() ? "" : ", ", name);
        }
        const auto filter = environment("FI_PROVIDER");
        fail(Status::unreachable, "libfabric has no usable device from the providers tried (",
             tried, ")", filter ? concat(" within FI_PROVIDER=", *filter) : "",
             "; \"fi_info -t FI_EP_RDM\" lists those that btl_ofi_provider_include can name");
    }

    [[nodiscard]] std::string advice(const Query& /*query*/) const override {
        return "All ranks need the same provider, and across nodes an interface other than "
               "loopback: see btl_ofi_provider_include and btl_tcp_if_include. mpirun passes FI_* "
               "variables to other nodes only with -x.";
    }
};

}  // namespace
}  // namespace farside::btl::ofi

FARSIDE_COMPONENT(btl, ofi, farside::btl::ofi::Component)
