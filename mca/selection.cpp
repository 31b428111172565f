#include "mca/selection.hpp"

#include <algorithm>
#include <array>
#include <climits>
#include <filesystem>
#include <map>

#include "opal/system.hpp"

namespace farside::mca {
namespace {

/// One of Farside's own networks. Its priority is repeated here so that it can be ranked without
/// loading its library, which is slow.
struct BuiltIn {
    std::string_view name;
    int priority;
    std::string_view alias;  ///< of Open MPI's own BTL for the same hardware
};

constexpr std::array built_in_networks{
    BuiltIn{"verbs", 60, "openib"},
    BuiltIn{"uct", 40, {}},
    BuiltIn{"ofi", 20, "usnic"},
    BuiltIn{"tcp", 10, {}},
};

bool is_built_in(std::string_view plugin) {
    return plugin == "sm" ||
           std::any_of(built_in_networks.begin(), built_in_networks.end(),
                       [plugin](const BuiltIn& network) { return network.name == plugin; });
}

std::function<btl::Component&()> loader_of(std::string_view plugin) {
    return [name = std::string(plugin)]() -> btl::Component& { return btl::load_component(name); };
}

/// A plugin that won't load comes last, where its turn gives the user the reason.
int priority_of(std::string_view plugin) {
    try {
        return btl::load_component(plugin).priority();
    } catch (const Error&) {
        return INT_MIN;
    }
}

/// libfabric takes longer to start than MPI does, so it is left alone where it could only offer
/// sockets.
btl::Component& load_ofi_for_a_fabric() {
    for (const char* adapters : {"/sys/class/infiniband", "/sys/class/cxi"}) {
        std::error_code absent;
        if (!std::filesystem::is_empty(adapters, absent) && !absent)
            return btl::load_component("ofi");
    }
    fail(Status::unreachable, "this node has no fabric adapter. Name ofi in \"--mca btl\" to use ",
         "libfabric all the same.");
}

std::vector<Candidate> allowed_networks(const ComponentList& list) {
    std::multimap<int, Candidate, std::greater<>> ranked;
    for (const auto& [name, priority, alias] : built_in_networks) {
        Candidate network{std::string(name), loader_of(name),
                          list.names(name) || list.names(alias)};
        if (!network.named && !list.allows(name)) continue;
        if (name == "ofi" && !network.named && list.allows("tcp") &&
            !user_setting("btl_ofi_provider_include")) {
            network.load = load_ofi_for_a_fabric;
            network.fabric_only = true;
        }
        ranked.emplace(priority, std::move(network));
    }
    for (const std::string& name : installed_components("btl")) {
        if (is_built_in(name) || !list.allows(name)) continue;
        ranked.emplace(priority_of(name), Candidate{name, loader_of(name), list.names(name)});
    }

    std::vector<Candidate> networks;
    networks.reserve(ranked.size());
    for (auto& [priority, candidate] : ranked) networks.push_back(std::move(candidate));
    return networks;
}

}  // namespace

ComponentList::ComponentList(std::string_view text) : excludes_(trim(text).starts_with('^')) {
    const std::string_view names = trim(text).substr(excludes_ ? 1 : 0);
    if (names.find('^') != std::string_view::npos) {
        fail(Status::bad_argument, "\"", text, R"(" is not a list of components: "^" may only )",
             "come first, where it excludes them all, as in \"^a,b\"");
    }
    names_ = parse_list(names);
}

bool ComponentList::allows(std::string_view name) const {
    const bool listed = std::find(names_.begin(), names_.end(), name) != names_.end();
    return names_.empty() || listed != excludes_;
}

bool ComponentList::names(std::string_view name) const {
    return !excludes_ && !names_.empty() && allows(name);
}

TransportPolicy transport_policy(std::string_view btl_list) {
    const ComponentList list(btl_list);
    const bool sm_named = list.names("vader") || list.names("sm") || list.names("smcuda");
    return {
        .btl_list = std::string(btl_list),
        .shared_memory = {"sm", loader_of("sm"), sm_named},
        .shared_memory_allowed = sm_named || (list.allows("vader") && list.allows("sm")),
        .networks = allowed_networks(list),
    };
}

}  // namespace farside::mca
