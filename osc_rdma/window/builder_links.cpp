// The part of creating a window that finds a transport to each rank.

#include <algorithm>

#include "mca/fabrics.hpp"
#include "mca/settings.hpp"
#include "opal/log.hpp"
#include "osc_rdma/parameters.hpp"
#include "osc_rdma/window/builder.hpp"

namespace farside::osc {

bool WindowBuilder::is_neighbour(const RankInfo& info) const noexcept {
    return shares_memory_ && info.identity.node == engine_.config().node;
}

void WindowBuilder::start_new_table() {
    if (group_.table->is_complete())
        group_ = engine_.router().add_group(identities_, shares_memory_);
}

WindowBuilder::Agreement WindowBuilder::find_links() {
    const auto guard = engine_.lock();
    const Router& router = engine_.router();
    const ProcessTable& table = *group_.table;
    Agreement agreement;
    const Transport* atomics_by = nullptr;
    unreachable_.reset();
    networks_used_.clear();
    for (int rank = size_ - 1; rank >= 0; --rank) {
        const RankInfo& info = infos_[rank];
        const std::uint32_t index = group_.index(rank);
        if (const Process* known =
                engine_.has_lost_a_process ? router.find_process(info.identity.name) : nullptr;
            known && known->failed)
            fail(Status::peer_failed, "contact with ", info.identity.describe(), " has been lost.");
        const auto to_nic =
            info.single_intrinsic && info.aligned ? router.route(table, index, true) : std::nullopt;
        if (to_nic && !atomics_by) atomics_by = to_nic->transport;
        if (!to_nic || to_nic->transport != atomics_by ||
            atomics_by->port->capabilities().atomics != btl::Rdma::hardware)
            agreement.lacks_atomics = 1;
        if (rank == rank_) continue;

        const bool local = is_neighbour(info) && table.route(index, *shared_memory_);
        if (info.identity.node == engine_.config().node && !(local && info.control))
            agreement.lacks_neighbour = 1;
        if (local) continue;
        agreement.uses_network = 1;
        // A complete table has a route to each of its processes.
        if (table.is_complete() && !networks_.empty()) continue;
        if (is_neighbour(info) && !tried_shared_memory_) agreement.lacks_local = 1;
        const auto route = networks_.empty() ? std::nullopt : router.route(table, index, true);
        route ? void(networks_used_.insert(route->transport)) : void(unreachable_ = rank);
    }
    if (unreachable_ || agreement.lacks_local != 0) {
        agreement.lacks_link = vote(rank_, Status::unreachable, false);
        return agreement;
    }
    check_for_fabric();
    agreement.lacks_proof =
        has_proof_ || std::ranges::all_of(networks_used_, &Transport::is_proven) ? 0 : 1;
    return agreement;
}

/// TCP is no match for the MPI's fabric, unless the user has asked for it or the fabric is dead.
void WindowBuilder::check_for_fabric() const {
    const auto is_tcp = [](const Transport* transport) {
        return transport->candidate->name == "tcp" && !transport->candidate->named &&
               !transport->query.single_node;
    };
    if (std::ranges::none_of(networks_used_, is_tcp) ||
        !std::ranges::all_of(infos_, &RankInfo::has_fabric) ||
        std::ranges::any_of(networks_, &Transport::is_passed_over))
        return;
    std::string reasons;
    for (const Transport& network : networks_) {
        if (!network.port && !network.why_unusable.empty())
            reasons += concat(" ", network.candidate->name, ": ", network.why_unusable);
    }
    fail(Status::unreachable, "the MPI has ", mca::describe_adapters(mca::mpi_adapters()),
         ", where Farside would have only TCP. Name tcp in the btl list to use that anyway.",
         reasons);
}

void WindowBuilder::exchange_addresses(Transport& transport) {
    Bytes mine;
    attempt([&] {
        const auto guard = engine_.lock();
        start_new_table();
        mine = engine_.router().open(transport);
    });
    std::array<std::uint64_t, 1> longest{mine.size()};
    communicator_.allreduce_max(longest);
    if (longest[0] == 0) return;

    mine.resize(longest[0]);
    Bytes all(mine.size() * size_);
    communicator_.allgather(mine.data(), all.data(), mine.size());
    attempt([&] {
        const auto guard = engine_.lock();
        if (transport.port && !transport.is_passed_over)
            group_.table->add_addresses(transport, std::move(all));
    });
}

/// Nodes form a ring, in which each rank is probed by one of the node before. So each rank's
/// listener is tried, at the cost of two connections.
std::vector<Link*> WindowBuilder::links_to_probe() const {
    // Without shared memory each rank counts as a node.
    std::map<std::uint64_t, std::vector<int>> nodes;
    const auto node_of = [&](int rank) {
        return shares_memory_ ? infos_[rank].identity.node : static_cast<std::uint64_t>(rank);
    };
    for (int rank = 0; rank < size_; ++rank) nodes[node_of(rank)].push_back(rank);
    const auto own = nodes.find(node_of(rank_));
    const std::vector<int>& here = own->second;
    const std::vector<int>& next =
        (std::next(own) == nodes.end() ? nodes.begin() : std::next(own))->second;

    std::vector<Link*> links;
    const std::size_t place = std::ranges::find(here, rank_) - here.begin();
    for (std::size_t index = place; index < next.size() && &next != &here; index += here.size())
        links.push_back(&engine_.router().link(group_, next[index], true));
    if (const int neighbour = here[(place + 1) % here.size()];
        here.size() > 1 && !group_.table->route(group_.index(neighbour), *shared_memory_))
        links.push_back(&engine_.router().link(group_, neighbour, true));
    return links;
}

/// Addresses can't show a firewall, or a port that leads nowhere. The time is spent in rounds, each
/// ended by a collective, so that it doesn't run while some rank is held up.
void WindowBuilder::prove_links() {
    using Clock = std::chrono::steady_clock;
    using namespace std::chrono_literals;
    std::vector<Link*> links;
    attempt([&] {
        const auto guard = engine_.lock();
        engine_.serve_in_background();
        links = links_to_probe();
        for (Link* link : links) link->probe = Link::Probe::unanswered;
    });
    const auto any = [&](Link::Probe probe) {
        return std::ranges::count(links, probe, &Link::probe) != 0;
    };

    const std::chrono::seconds limit = parameters::connect_timeout.get();
    // One more than the index of a transport that has failed, and of one that is late.
    std::array<std::uint64_t, 2> worst{};
    for (auto round = 0s; round == 0s || (round < limit && worst[0] == 0 && worst[1] != 0);
         ++round) {
        {
            const auto guard = engine_.lock();
            attempt([&] {
                for (Link* link : links) {
                    if (link->probe == Link::Probe::unanswered) engine_.send_probe(*link);
                }
            });
            // A rank that has nothing to serve its peers in a collective does that here.
            const Clock::time_point start = Clock::now();
            const Clock::duration least = round == 0s ? 0ms : 100ms;
            engine_.wait_until(
                [&] { return Clock::now() - start >= (any(Link::Probe::unanswered) ? 1s : least); },
                [] {});
            worst = {};
            for (const Link* link : links) {
                if (link->probe == Link::Probe::answered) continue;
                worst[link->probe == Link::Probe::failed ? 0 : 1] = link->transport.index + 1;
            }
        }
        communicator_.allreduce_max(worst);
    }

    const auto guard = engine_.lock();
    const std::uint64_t bad = worst[0] != 0 ? worst[0] : worst[1];
    has_proof_ = bad == 0;
    for (Transport* network : networks_used_) network->is_proven |= has_proof_;
    Transport* transport = has_proof_ ? nullptr : engine_.router().find_transport(bad - 1);
    if (!transport) return;
    // Registrations keep a port's contexts open.
    window_->memory().withdraw(false);
    engine_.pass_over(*transport,
                      worst[0] != 0
                          ? "a connection between two nodes was refused, as by a firewall."
                          : concat("no answer came from another node in ", limit.count(),
                                   " s, as behind a firewall or on a port that leads nowhere."));
}

std::string WindowBuilder::why_unreachable() const {
    const auto guard = engine_.lock();
    const std::string& list = engine_.config().transports.btl_list;
    std::string text = concat("it cannot reach ", identities_[*unreachable_].describe(),
                              list.empty() ? "" : concat(" with \"--mca btl ", list, "\""), ".");
    const auto add = [&](const Transport& transport) {
        text += concat(" ", transport.candidate->name, ": ",
                       transport.why_unusable.empty()
                           ? "it is not available at that rank, or doesn't connect the two."
                           : transport.why_unusable);
    };
    if (is_neighbour(infos_[*unreachable_])) add(*shared_memory_);
    std::for_each(networks_.begin(), networks_.end(), add);
    if (config_.flavor == Flavor::shared) return text;
    return text +
           " Allow a transport that connects them: \"--mca btl self,vader,tcp\" suits most "
           "machines.";
}

/// Sites exclude `vader` because their sends go another way, and don't have windows in mind.
void WindowBuilder::warn_of_detour() const {
    static std::atomic<bool> warned = false;
    const HostConfig& host = engine_.config();
    if (rank_ != 0 || shares_memory_ || !host.transports.btl_list.starts_with('^')) return;
    for (int rank = 1; rank < size_; ++rank) {
        if (identities_[rank].node != host.node) continue;
        const std::optional<Route> route =
            engine_.router().route(*group_.table, group_.index(rank));
        if (!route || route->transport->port->capabilities().node_local) continue;
        if (warned.exchange(true)) return;
        warn(concat("windows within a node go over ", Router::describe(*route),
                    ", because \"btl = ", host.transports.btl_list,
                    "\" excludes shared memory.\nTake vader and sm out ",
                    "of that list, or name the transports that you want."));
    }
}

/// A job that drops from its fabric to TCP runs, but nobody should have to guess why it is slow.
void WindowBuilder::warn_of_fallback() const {
    const auto is_used = [&](const Transport& each) {
        return networks_used_.contains(const_cast<Transport*>(&each));
    };
    const auto used = std::ranges::find_if(networks_, is_used);
    if (rank_ != 0 || used == networks_.end() || used->candidate->name != "tcp") return;
    for (const Transport& better : std::span(networks_.begin(), used)) {
        if (!better.is_passed_over && (better.port || !better.candidate->named)) continue;
        mca::warn_once(concat("windows go over tcp, because ", better.candidate->name,
                              " can't be used: ", better.why_unusable));
    }
}

void WindowBuilder::explain_choices() const {
    if (!is_verbose(Topic::osc)) return;
    for (int rank = 0; rank < size_; ++rank) {
        const WindowPeer& peer = window_->peers().peek(rank);
        const auto route = engine_.router().route(*group_.table, group_.index(rank),
                                                  window_->peers().uses_only_network());
        if (rank == rank_ || !route) continue;
        const char* reason = peer.mapped    ? "by load and store, since its memory can be mapped"
                             : peer.control ? "through messages, since its memory isn't from MPI"
                             : infos_[rank].identity.node != engine_.config().node
                                 ? "since it is on another node, and no better transport reaches it"
                                 : "since shared memory is not allowed, or not available";
        explain(Topic::osc, "window ", window_->dispatcher().name(), " reaches ",
                identities_[rank].describe(), " over ", Router::describe(*route), ", ", reason,
                window_->direct_path().nic_atomics() ? "; the NIC does its atomics" : "");
    }
}

}  // namespace farside::osc
