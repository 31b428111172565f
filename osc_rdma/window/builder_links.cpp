// The part of creating a window that finds a transport to each rank.

#include <algorithm>

#include "opal/log.hpp"
#include "osc_rdma/parameters.hpp"
#include "osc_rdma/window/builder.hpp"

namespace farside::osc {

bool WindowBuilder::is_neighbour(const Card& card) const noexcept {
    return shares_memory_ && card.identity.node == engine_.config().node;
}

WindowBuilder::Verdict WindowBuilder::find_links() {
    const auto guard = engine_.lock();
    Verdict verdict;
    const Transport* atomics_by = nullptr;
    unreachable_.reset();
    for (int rank = size_ - 1; rank >= 0; --rank) {
        const Card& card = cards_[rank];
        Process& process = *(processes_[rank] = &engine_.router().process(card.identity));
        if (process.failed)
            fail(Status::peer_failed, "contact with ", process.describe(), " has been lost.");
        const bool has_atomics =
            card.single_intrinsic && card.aligned && process.network &&
            process.network.port().capabilities().atomics == btl::Rdma::hardware;
        if (has_atomics && !atomics_by) atomics_by = &process.network.transport();
        if (!has_atomics || atomics_by != &process.network.transport()) verdict.lacks_atomics = 1;
        if (rank == rank_) continue;

        const bool local = is_neighbour(card) && process.local;
        const bool networked = !local && process.network && !networks_.empty();
        if (is_neighbour(card) && !local && !tried_shared_memory_) verdict.lacks_local = 1;
        if (networked) verdict.uses_network = 1;
        if (networked && !has_proof_ && !process.network.transport().is_proven)
            verdict.lacks_proof = 1;
        if (card.identity.node == engine_.config().node && !(local && card.control))
            verdict.lacks_neighbour = 1;
        if (!local && !networked) unreachable_ = rank;
    }
    if (unreachable_ || verdict.lacks_local != 0)
        verdict.lacks_link = vote(rank_, Status::unreachable, false);
    return verdict;
}

void WindowBuilder::exchange_addresses(Transport& transport) {
    Bytes mine;
    attempt([&] {
        const auto guard = engine_.lock();
        mine = engine_.router().open(transport);
    });
    std::array<std::uint64_t, 1> longest{mine.size()};
    communicator_.allreduce_max(longest);
    if (longest[0] == 0) return;

    // Each entry is an address, padded, and then its length.
    const std::size_t entry = longest[0] + sizeof(std::uint64_t);
    const std::uint64_t length = mine.size();
    mine.resize(entry);
    store(&mine[longest[0]], length);
    Bytes all(entry * size_);
    communicator_.allgather(mine.data(), all.data(), entry);

    attempt([&] {
        const auto guard = engine_.lock();
        const bool for_neighbours = &transport == shared_memory_;
        for (int rank = 0; rank < size_; ++rank) {
            if (for_neighbours && !is_neighbour(cards_[rank])) continue;
            const std::byte* address = &all[rank * entry];
            engine_.router().offer(*processes_[rank], transport,
                                   {address, load<std::uint64_t>(address + longest[0])});
        }
    });
}

/// Nodes form a ring, in which each rank is probed by one of the node before. So each rank's
/// listener is tried, at the cost of two connections.
std::vector<Link*> WindowBuilder::links_to_probe() const {
    // Without shared memory each rank counts as a node.
    std::map<std::uint64_t, std::vector<int>> nodes;
    const auto node_of = [&](int rank) {
        return shares_memory_ ? cards_[rank].identity.node : static_cast<std::uint64_t>(rank);
    };
    for (int rank = 0; rank < size_; ++rank) nodes[node_of(rank)].push_back(rank);
    const auto own = nodes.find(node_of(rank_));
    const std::vector<int>& here = own->second;
    const std::vector<int>& next =
        (std::next(own) == nodes.end() ? nodes.begin() : std::next(own))->second;

    std::vector<Link*> links;
    const std::size_t place = std::ranges::find(here, rank_) - here.begin();
    for (std::size_t index = place; index < next.size() && &next != &here; index += here.size())
        links.push_back(&processes_[next[index]]->network);
    if (Process& neighbour = *processes_[here[(place + 1) % here.size()]];
        here.size() > 1 && !neighbour.local)
        links.push_back(&neighbour.network);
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
                worst[link->probe == Link::Probe::failed ? 0 : 1] = link->transport().index + 1;
            }
        }
        communicator_.allreduce_max(worst);
    }

    const auto guard = engine_.lock();
    const std::uint64_t bad = worst[0] != 0 ? worst[0] : worst[1];
    has_proof_ = bad == 0;
    for (int rank = 0; has_proof_ && rank < size_; ++rank) {
        const Process& process = *processes_[rank];
        if (rank != rank_ && process.network && !process.local)
            process.network.transport().is_proven = true;
    }
    Transport* transport = has_proof_ ? nullptr : engine_.router().find_transport(bad - 1);
    if (!transport) return;
    // Registrations keep a port's contexts open.
    window_->memory().regions() = {};
    engine_.pass_over(*transport,
                      worst[0] != 0
                          ? "a connection between two nodes was refused, as by a firewall."
                          : concat("no answer came from another node in ", limit.count(),
                                   " s, as behind a firewall or on a port that leads nowhere."));
}

std::string WindowBuilder::why_unreachable() const {
    const auto guard = engine_.lock();
    const std::string& list = engine_.config().transports.btl_list;
    std::string text = concat("it cannot reach ", processes_[*unreachable_]->describe(),
                              list.empty() ? "" : concat(" with \"--mca btl ", list, "\""), ".");
    const auto add = [&](const Transport& transport) {
        text += concat(" ", transport.candidate->name, ": ",
                       transport.excuse.empty()
                           ? "it is not available at that rank, or doesn't connect the two."
                           : transport.excuse);
    };
    if (is_neighbour(cards_[*unreachable_])) add(*shared_memory_);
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
        const Link& link = *window_->members().address(rank).link;
        if (cards_[rank].identity.node != host.node || link.port().capabilities().node_local)
            continue;
        if (warned.exchange(true)) return;
        warn(concat("windows within a node go over ", link.describe(), ", because \"btl = ",
                    host.transports.btl_list, "\" excludes shared memory.\nTake vader and sm out ",
                    "of that list, or name the transports that you want."));
    }
}

void WindowBuilder::explain_choices() const {
    if (!is_verbose(Topic::osc)) return;
    for (int rank = 0; rank < size_; ++rank) {
        const Site& site = window_->members().site(rank);
        if (rank == rank_) continue;
        const char* reason = site.mapped       ? "by load and store, since its memory can be mapped"
                             : site.first_lock ? "through messages, since its memory isn't from MPI"
                             : cards_[rank].identity.node != engine_.config().node
                                 ? "since it is on another node, and no better transport reaches it"
                                 : "since shared memory is not allowed, or not available";
        explain(Topic::osc, "window ", window_->board().name(), " reaches ",
                processes_[rank]->describe(), " over ",
                window_->members().address(rank).link->describe(), ", ", reason,
                window_->direct_path().nic_atomics() ? "; the NIC does its atomics" : "");
    }
}

}  // namespace farside::osc
