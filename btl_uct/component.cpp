// Which transports and devices to use.

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>
#include <mutex>

#include "btl_uct/device.hpp"
#include "btl_uct/domain.hpp"
#include "btl_uct/parameters.hpp"
#include "btl_uct/policy.hpp"
#include "opal/log.hpp"
#include "opal/system.hpp"

namespace farside::btl::uct {
namespace {

using Names = std::vector<std::string>;

/// Null if this UCX was built without it.
uct_component_h find_component(std::string_view name) {
    uct_component_h* list = nullptr;
    unsigned count = 0;
    check(uct_query_components(&list, &count), "list UCT's components");
    const Handle<uct_component_h, uct_release_component_list> owner(list);
    for (uct_component_h component : std::span(list, count)) {
        uct_component_attr_t attributes{};
        attributes.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME;
        check(uct_component_query(component, &attributes), "name a UCT component");
        if (name == attributes.name) return component;
    }
    return nullptr;
}

/// Asking has side effects (cma's loosens Yama), so only wanted components are asked.
Names domains_of(uct_component_h component) {
    uct_component_attr_t attributes{};
    attributes.field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT;
    check(uct_component_query(component, &attributes), "count memory domains");
    std::vector<uct_md_resource_desc_t> domains(attributes.md_resource_count);
    if (domains.empty()) return {};
    attributes.field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES;
    attributes.md_resources = domains.data();
    check(uct_component_query(component, &attributes), "list memory domains");

    Names names;
    for (const uct_md_resource_desc_t& domain : domains) names.emplace_back(domain.md_name);
    return names;
}

/// One pass over the transports, which remembers why it passed things over.
class DeviceSelector {
public:
    explicit DeviceSelector(const Query& query) : query_(query), policy_(query) {
        for (const Transport* transport : policy_.allowed_transports()) add(*transport);
    }

    [[nodiscard]] std::vector<Ref<btl::Device>> result() const {
        if (found_.empty()) {
            fail(Status::unreachable, "no UCT transport can be used (", reasons_,
                 "); \"ucx_info -d\" lists them, and btl_uct_transports and btl_uct_devices "
                 "choose among them");
        }
        std::vector<Ref<btl::Device>> devices(found_.begin(), found_.end());
        // The adapters stand together, behind shared memory and before tcp.
        Names adapters;
        std::size_t end = 0;
        for (std::size_t index = 0; index < found_.size(); ++index) {
            if (found_[index]->resource().transport->family != Family::infiniband) continue;
            adapters.push_back(found_[index]->resource().device);
            end = index + 1;
        }
        mca::order_rails(std::span(devices).first(end).last(adapters.size()), adapters);
        return devices;
    }

private:
    void add(const Transport& transport) {
        const std::size_t earlier = found_.size();
        bool offered = false;
        if (uct_component_h component = find_component(transport.component)) {
            for (const std::string& domain : domains_of(component)) {
                offered |= add_domain({&transport, component, domain, {}});
            }
        }
        if (!offered) pass_over(transport.name, "UCX offers it on no device here");
        if (transport.family == Family::sockets && !policy_.names_devices()) keep_best(earlier);
    }

    /// Returns false if the domain has nothing to say about the transport.
    bool add_domain(Resource resource) {
        Names devices;
        try {
            devices = Domain(resource).devices(*resource.transport);
        } catch (const Error& error) {
            pass_over(resource.transport->name, error.what());
            return true;
        }
        for (const std::string& device : devices) {
            resource.device = device;
            add_device(resource);
        }
        return !devices.empty();
    }

    void add_device(const Resource& resource) {
        if (const std::string objection = policy_.objection(resource); !objection.empty()) {
            return pass_over(resource.name(), objection);
        }
        for (const Ref<Device>& better : found_) {
            const Resource& taken = better->resource();
            // As a second rail, RC would bring back the queue pair for each peer.
            const bool spoils_dc = taken.transport->is_dc() && policy_.prefers_dc() &&
                                   resource.transport->family == Family::infiniband &&
                                   !resource.transport->is_dc();
            if (spoils_dc || (resource.transport->is_network() && taken.device == resource.device))
                return pass_over(resource.name(), concat(better->name, " suits the job better"));
        }
        try {
            found_.push_back(make<Device>(resource, query_));
        } catch (const Error& error) {
            pass_over(resource.name(), error.what());
        }
    }

    /// UCT's tcp claims to reach any address from any interface, a container's bridge included.
    /// So, unless told otherwise, use only the one that is most likely to.
    void keep_best(std::size_t first) {
        const auto rank = [](const Ref<Device>& device) {
            return std::pair(device->resource().is_loopback(), !device->is_default_route());
        };
        std::stable_sort(found_.begin() + static_cast<std::ptrdiff_t>(first), found_.end(),
                         [&](const auto& a, const auto& b) { return rank(a) < rank(b); });
        for (; found_.size() > first + 1; found_.pop_back()) {
            pass_over(found_.back()->name, "btl_uct_devices doesn't name it");
        }
    }

    void pass_over(std::string_view what, std::string_view why) {
        explain(Topic::btl, "uct passes over ", what, ": ", why);
        reasons_ += concat(reasons_.empty() ? "" : "; ", what, ": ", why);
    }

    Query query_;
    Policy policy_;
    std::vector<Ref<Device>> found_;
    std::string reasons_;
};

/// An MPI may have brought a UCX of its own, and UCT's structures change with every release. Only
/// libucp, which lies beside libuct, tells its version.
void require_own_ucx() {
    Dl_info uct{};
    dladdr(reinterpret_cast<void*>(uct_query_components), &uct);
    const std::filesystem::path library = uct.dli_fname ? uct.dli_fname : "";
    void* ucp = dlopen((library.parent_path() / "libucp.so.0").c_str(), RTLD_LAZY | RTLD_NODELETE);
    const auto version = reinterpret_cast<void (*)(unsigned*, unsigned*, unsigned*)>(
        ucp ? dlsym(ucp, "ucp_get_version") : nullptr);
    unsigned major = 0;
    unsigned minor = 0;
    unsigned patch = 0;
    if (version) version(&major, &minor, &patch);
    if (UCT_VERSION(std::uint64_t{major}, std::uint64_t{minor}) == UCT_API) return;
    fail(Status::unsupported, "it was built for UCX ", UCT_VERNO_MAJOR, ".", UCT_VERNO_MINOR,
         ", but this process has ", version ? concat(major, ".", minor) : "an unknown version",
         " (", library.string(), ").\nBuild Farside with --with-uct=DIR for that one.");
}

class Component final : public btl::Component {
public:
    [[nodiscard]] int priority() const override { return 40; }
    [[nodiscard]] mca::Parameters parameters() const override { return parameters::all; }

    std::vector<Ref<btl::Device>> discover(const Query& query) override {
        const std::scoped_lock lock(mutex_);
        const SignalGuard guard;
        require_own_ucx();
        return DeviceSelector(query).result();
    }

    [[nodiscard]] std::string advice(const Query& query) const override {
        const Names named = parameters::transports.get();
        if (query.single_node) return {};
        if (std::ranges::count(named, "tcp") != 0) {
            return "btl_uct_devices (or UCX_NET_DEVICES) must leave each node a device on a "
                   "network that they share.";
        }
        return "only tcp connects these nodes, and it is off because it has no access "
               "control.\nOn a trusted network add \"--mca btl_uct_transports tcp\"; or use "
               "\"--mca btl self,ofi\".";
    }

private:
    std::mutex mutex_;
};

}  // namespace
}  // namespace farside::btl::uct

FARSIDE_COMPONENT(btl, uct, farside::btl::uct::Component)
