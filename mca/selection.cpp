#include "mca/selection.hpp"

#include <algorithm>
#include <array>
#include <climits>
#include <map>

namespace farside::mca {
namespace {

/// One of Farside's own networks. Its priority is repeated here so that it can be ranked without
/// loading its library, which is slow.
struct BuiltIn {
    std::string_view name;
    std::string_view plugin;
    int priority;
    bool as_tcp = false;
};

constexpr std::array built_in_networks{
    BuiltIn{"verbs", "verbs", 60},
    BuiltIn{"uct", "uct", 40},
    BuiltIn{"ofi", "ofi", 20},
    BuiltIn{"tcp", "ofi", 10, true},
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

std::vector<Candidate> allowed_networks(const ComponentList& list) {
    std::multimap<int, Candidate, std::greater<>> ranked;
    for (const auto& [name, plugin, priority, as_tcp] : built_in_networks) {
        if (!list.allows(name)) continue;
        ranked.emplace(priority,
                       Candidate{std::string(name), loader_of(plugin), list.names(name), as_tcp});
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
    const bool sm_named = list.names("vader") || list.names("sm");
    return {
        .btl_list = std::string(btl_list),
        .shared_memory = {"sm", loader_of("sm"), sm_named},
        .shared_memory_allowed = sm_named || (list.allows("vader") && list.allows("sm")),
        .networks = allowed_networks(list),
    };
}

}  // namespace farside::mca
