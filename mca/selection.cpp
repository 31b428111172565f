#include "mca/selection.hpp"

#include <algorithm>
#include <array>
#include <climits>
#include <map>

#include "mca/fabrics.hpp"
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
    if (!active_adapters().empty()) return btl::load_component("ofi");
    fail(Status::unreachable, "this node has no fabric adapter. Name ofi in \"--mca btl\" to use ",
         "libfabric all the same.");
}

/// With more ranks than this, a rank's share of an mlx5 adapter's queue pairs (131,072 among 128
/// ranks) can't reach them all, and verbs would keep closing connections and making them again.
/// It depends on nothing but the job's size, so that all nodes choose alike.
constexpr std::size_t most_ranks_for_verbs = 1024;

/// Verbs and UCT would otherwise take the RoCE port that such a node may have for management.
void leave_libfabrics_fabric_to_ofi() {
    const std::vector<Adapter> adapters = mpi_adapters();
    if (adapters.empty()) return;
    const Fabric best = adapters.front().fabric;
    if (best == Fabric::infiniband || best == Fabric::roce) return;
    fail(Status::unreachable, "this node has ", describe_adapters(adapters),
         ", which is left to ofi. Name this transport in \"--mca btl\" to use it all the same.");
}

bool uct_offers_dc(const btl::Query& query) {
    const auto is_mlx5 = [](const Adapter& adapter) { return adapter.driver.starts_with("mlx5"); };
    if (std::ranges::none_of(active_adapters(), is_mlx5)) return false;
    try {
        return std::ranges::any_of(
            btl::load_component("uct").discover(query),
            [](const Ref<btl::Device>& device) { return device->name.starts_with("dc_mlx5/"); });
    } catch (const Error&) {
        return false;
    }
}

/// btl_verbs, but for the large jobs that it leaves to btl_uct. Declining, rather than coming later
/// in the list, keeps the list the same in every process.
class VerbsUnlessDc final : public btl::Component {
public:
    static btl::Component& load() {
        static VerbsUnlessDc component(btl::load_component("verbs"));
        return component;
    }

    [[nodiscard]] int priority() const override { return verbs_.priority(); }
    [[nodiscard]] Parameters parameters() const override { return verbs_.parameters(); }
    [[nodiscard]] std::string advice(const btl::Query& query) const override {
        return verbs_.advice(query);
    }

    std::vector<Ref<btl::Device>> discover(const btl::Query& query) override {
        if (!query.single_node && query.ranks > most_ranks_for_verbs && uct_offers_dc(query)) {
            fail(Status::unreachable, "a job of over ", most_ranks_for_verbs, " ranks is left to ",
                 "uct's dc_mlx5, which needs no queue pair for each peer. Name verbs in ",
                 "\"--mca btl\" to use it all the same.");
        }
        return verbs_.discover(query);
    }

private:
    explicit VerbsUnlessDc(btl::Component& verbs) : verbs_(verbs) {}

    btl::Component& verbs_;
};

/// Has a network that the user didn't ask for give way to a later one that suits the node better.
void make_conditional(Candidate& network, const ComponentList& list) {
    if (network.name == "ofi" && list.allows("tcp") && !user_setting("btl_ofi_provider_include")) {
        network.load = load_ofi_for_a_fabric;
        network.fabric_only = true;
    }
    const bool is_verbs = network.name == "verbs";
    if (!is_verbs && network.name != "uct") return;
    if (user_setting(is_verbs ? "btl_verbs_if_include" : "btl_uct_devices")) return;
    if (!is_verbs && user_setting("btl_uct_transports")) return;

    if (is_verbs && list.allows("uct")) network.load = VerbsUnlessDc::load;
    if (!list.allows("ofi")) return;
    network.load = [load = std::move(network.load)]() -> btl::Component& {
        leave_libfabrics_fabric_to_ofi();
        return load();
    };
}

std::vector<Candidate> allowed_networks(const ComponentList& list) {
    std::multimap<int, Candidate, std::greater<>> ranked;
    for (const auto& [name, priority, alias] : built_in_networks) {
        Candidate network{std::string(name), loader_of(name),
                          list.names(name) || list.names(alias)};
        if (!network.named && !list.allows(name)) continue;
        if (!network.named) make_conditional(network, list);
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
