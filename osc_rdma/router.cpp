#include "osc_rdma/router.hpp"

#include <cstring>

#include "opal/log.hpp"
#include "opal/system.hpp"

namespace farside::osc {

void Transport::on_message(std::uint64_t source, std::uint8_t /*tag*/, ByteView payload) noexcept {
    router.listener_.on_message(*this, source, payload);
}

void Transport::on_peer_failed(std::uint64_t peer, const btl::Failure& failure) noexcept {
    if (Link* link = router.find_link(*this, peer)) router.listener_.on_link_failed(*link, failure);
}

std::string Link::describe() const {
    const std::string& name = transport_->candidate->name;
    return is_local() ? name : concat(name, " (", port().devices(address_), ")");
}

void Link::abandon(const btl::Failure& failure) noexcept {
    if (peer_) port().abandon(*peer_, failure);
}

std::string Process::describe() const {
    const char* node = std::data(identity.node_name);
    return concat("rank ", identity.world_rank, " (",
                  std::string_view(node, strnlen(node, sizeof identity.node_name)), ")");
}

Router::Router(const HostConfig& config, std::uint64_t name, Listener& listener)
    : name_(name), listener_(listener) {
    const auto add = [&](const mca::Candidate& candidate, bool single_node) {
        const btl::Query query{.single_node = single_node,
                               .fabric_only = candidate.fabric_only,
                               .ranks = static_cast<std::size_t>(config.world_size)};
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
        transport.excuse = error.what();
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
            transport.excuse = component.advice(transport.query);
            transport.port =
                std::make_unique<btl::Port>(component, transport.query, name_, transport);
            ports_.push_back(transport.port.get());
        } catch (const Error& error) {
            transport.excuse = error.what();
            // Unlike a missing device, a shortage may pass.
            transport.tried = error.status() != Status::no_memory;
            explain(Topic::osc, "windows can't use ", candidate.name, ": ", transport.excuse);
        }
    }
    return transport.port && !transport.is_passed_over ? transport.port->address() : Bytes{};
}

void Router::offer(Process& process, Transport& transport, ByteView address) {
    Link& link = &transport == &shared_memory() ? process.local : process.network;
    if (link || !transport.port || transport.is_passed_over || address.empty() ||
        !transport.port->reaches(address))
        return;
    link.address_.assign(address.begin(), address.end());
    link.transport_ = &transport;
}

void Router::pass_over(Transport& transport, std::string excuse) {
    explain(Topic::osc, "windows can't use ", transport.candidate->name, ": ", excuse);
    transport.excuse = std::move(excuse);
    transport.is_passed_over = true;
    bool in_use = false;
    for (auto& [name, process] : processes_) {
        Link& link = process.network;
        if (link.transport_ != &transport) continue;
        in_use |= link.in_use;
        if (link.in_use) continue;
        link.abandon({Status::unreachable, 0, "it was passed over"});
        link.transport_ = nullptr;
        link.peer_ = nullptr;
        link.probe = Link::Probe::none;
    }
    if (in_use) return;
    std::erase(ports_, transport.port.get());
    transport.port.reset();
}

Process& Router::process(const Identity& identity) {
    return processes_.try_emplace(identity.name, identity).first->second;
}

Link* Router::find_link(const Transport& transport, std::uint64_t name) noexcept {
    const auto found = processes_.find(name);
    if (found == processes_.end()) return nullptr;
    Link& link = transport.index == 0 ? found->second.local : found->second.network;
    return link.transport_ == &transport ? &link : nullptr;
}

void Router::add_routes(RanksByTransport& ranks) const {
    for (const auto& [name, process] : processes_) {
        for (const Link* link : {&process.local, &process.network}) {
            if (link->in_use && name != name_)
                ranks[link->describe()].insert(process.identity.world_rank);
        }
    }
}

}  // namespace farside::osc
