#include "osc_rdma/route/router.hpp"

#include "opal/log.hpp"
#include "opal/system.hpp"

namespace farside::osc {

void Transport::on_message(std::uint64_t source, std::uint8_t /*tag*/, ByteView payload) noexcept {
    router.listener_.on_message(*this, source, payload);
}

void Transport::on_peer_failed(std::uint64_t peer, const btl::Failure& failure) noexcept {
    attempt([&] {
        if (Link* link = router.find_link(*this, peer))
            router.listener_.on_link_failed(*link, failure);
    });
}

const Ref<btl::RemoteMemory>& Link::directory() noexcept try {
    if (!directory_key_.empty()) directory_ = port.import(peer, std::exchange(directory_key_, {}));
    return directory_;
} catch (const std::exception& error) {
    explain(Topic::osc, "keys will be asked for by message: ", error.what());
    return directory_;
}

Router::Router(const HostConfig& config, const Identity& identity, bool allows_rdma,
               Listener& listener)
    : identity_(identity), allows_rdma_(allows_rdma), listener_(listener) {
    const auto add = [&](const mca::Candidate& candidate, bool single_node) {
        const btl::Query query{.single_node = single_node,
                               .fabric_only = candidate.fabric_only,
                               .ranks = static_cast<std::size_t>(config.world_size),
                               .ranks_on_node = config.ranks_on_node,
                               .local_rank = config.local_rank};
        transports_.emplace_back(*this, transports_.size(), candidate, query);
    };
    add(config.transports.shared_memory, true);
    for (const bool single_node : {false, true}) {
        for (const mca::Candidate& network : config.transports.networks) add(network, single_node);
    }
    ports_.reserve(transports_.size());
}

SharedMemory* Router::arena() {
    Transport& transport = shared_memory();
    if (arena_) return *arena_;
    arena_ = nullptr;
    try {
        if (transport.candidate->load) arena_ = transport.candidate->load().shared_memory();
    } catch (const Error& error) {
        transport.why_unusable = error.what();
    }
    return *arena_;
}

std::span<Transport> Router::networks(bool single_node) noexcept {
    const std::size_t count = transports_.size() / 2;
    return std::span(transports_).subspan(single_node ? 1 + count : 1, count);
}

Transport* Router::find_transport(std::size_t index) noexcept {
    return index < transports_.size() && transports_[index].port ? &transports_[index] : nullptr;
}

Bytes Router::open(Transport& transport) {
    const mca::Candidate& candidate = *transport.candidate;
    if (!std::exchange(transport.tried, true) && candidate.load) {
        try {
            const SignalGuard guard;
            btl::Component& component = candidate.load();
            transport.why_unusable = component.advice(transport.query);
            transport.port =
                std::make_unique<btl::Port>(component, transport.query, identity_.name, transport);
            ports_.push_back(transport.port.get());
            const btl::Capabilities& offer = transport.port->capabilities();
            if (allows_rdma_ && offer.get == btl::Rdma::hardware && !offer.node_local)
                transport.directory = std::make_unique<KeyDirectory>(*transport.port);
        } catch (const Error& error) {
            if (!transport.port) transport.why_unusable = error.what();
            // Unlike a missing device, a shortage may pass.
            transport.tried = transport.port || error.status() != Status::no_memory;
            explain(Topic::osc, transport.port ? "keys go by message over " : "windows can't use ",
                    candidate.name, ": ", error.what());
        }
    }
    if (!transport.port || transport.is_passed_over) return {};
    return Route{&transport, transport.port->address(),
                 transport.directory ? transport.directory->key() : ByteView()}
        .encode();
}

void Router::pass_over(Transport& transport, std::string reason) {
    explain(Topic::osc, "windows can't use ", transport.candidate->name, ": ", reason);
    transport.why_unusable = std::move(reason);
    transport.is_passed_over = true;
    for (const auto& table : tables_) {
        if (!table->is_complete()) table->drop_addresses(transport);
    }
    if (transport.in_use) return;
    for (auto& [name, process] : processes_)
        process.links.remove_if([&](const Link& link) { return &link.transport == &transport; });
    std::erase(ports_, transport.port.get());
    transport.directory.reset();
    transport.port.reset();
}

std::optional<ProcessGroup> Router::find_group(std::span<const Identity> ranks,
                                               bool shares_memory) {
    for (std::size_t newest = tables_.size(); newest-- > 0;) {
        ProcessTable& table = *tables_[newest];
        if (!table.is_complete() || table.shares_memory != shares_memory ||
            table.size() < ranks.size())
            continue;
        if (std::ranges::equal(ranks, std::span(&table.identity(0), ranks.size()), {},
                               &Identity::name, &Identity::name))
            return ProcessGroup{tables_[newest]};
        std::vector<std::uint32_t> indices;
        indices.reserve(ranks.size());
        while (const auto index = table.find(ranks[indices.size()].name)) {
            indices.push_back(*index);
            if (indices.size() == ranks.size())
                return ProcessGroup{tables_[newest], table.intern(std::move(indices))};
        }
    }
    return std::nullopt;
}

ProcessGroup Router::add_group(std::span<const Identity> ranks, bool shares_memory) {
    constexpr std::size_t most_tables = 64;
    const auto is_spare = [](const auto& table) {
        return table->is_complete() && !table->is_large();
    };
    if (const auto oldest = std::ranges::find_if(tables_, is_spare);
        tables_.size() >= most_tables && oldest != tables_.end()) {
        add_routes(**oldest, routes_of_dropped_tables_);
        tables_.erase(oldest);
    }
    return {tables_.emplace_back(std::make_shared<ProcessTable>(ranks, shares_memory))};
}

void Router::forget(const ProcessTable& table) noexcept {
    std::erase_if(tables_, [&](const auto& each) { return each.get() == &table; });
}

std::optional<Route> Router::route(const ProcessTable& table, std::uint32_t index,
                                   bool over_network) const {
    std::optional<Route> best;
    if (!over_network && table.shares_memory && table.identity(index).node == identity_.node)
        best = table.route(index, transports_.front());
    for (const Transport* network : table.networks()) {
        if (!best) best = table.route(index, *network);
    }
    return best;
}

Link& Router::link(const Identity& identity, const Route& route) {
    Process& process = processes_.try_emplace(identity.name, identity).first->second;
    for (Link& link : process.links) {
        if (&link.transport == route.transport) return link;
    }
    return process.links.emplace_front(process, route, allows_rdma_);
}

Link& Router::link(const ProcessGroup& group, int rank, bool over_network) {
    const std::optional<Route> best = route(*group.table, group.index(rank), over_network);
    if (!best) fail(Status::unreachable, "nothing reaches ", group.identity(rank).describe(), ".");
    return link(group.identity(rank), *best);
}

Link* Router::find_link(const Transport& transport, std::uint64_t name) {
    if (const auto known = processes_.find(name); known != processes_.end()) {
        for (Link& link : known->second.links) {
            if (&link.transport == &transport) return &link;
        }
    }
    for (const auto& table : tables_) {
        const std::optional<std::uint32_t> index = table->find(name);
        if (const auto route = index ? table->route(*index, transport) : std::nullopt)
            return &link(table->identity(*index), *route);
    }
    return nullptr;
}

const Process* Router::find_process(std::uint64_t name) const noexcept {
    const auto found = processes_.find(name);
    return found == processes_.end() ? nullptr : &found->second;
}

std::string Router::describe(const Route& route) {
    const Transport& transport = *route.transport;
    const std::string& name = transport.candidate->name;
    if (transport.is_shared_memory()) return name;
    return concat(name, " (", transport.port->devices(route.address), ")");
}

void Router::add_routes(const ProcessTable& table, RanksByTransport& ranks) const {
    for (std::uint32_t index = 0; table.is_complete() && index < table.size(); ++index) {
        const Identity& other = table.identity(index);
        const std::optional<Route> best = route(table, index);
        if (best && other.name != identity_.name) ranks[describe(*best)].insert(other.world_rank);
    }
}

void Router::add_routes(RanksByTransport& ranks) const {
    for (const auto& [transport, reached] : routes_of_dropped_tables_)
        ranks[transport].insert(reached.begin(), reached.end());
    for (const auto& table : tables_) add_routes(*table, ranks);
}

}  // namespace farside::osc
