// Opening a port, and connecting it to peers.

#include "mca/port/port.hpp"

#include <algorithm>

#include "mca/port/device_order.hpp"
#include "mca/port/rail_probe.hpp"
#include "mca/port/route.hpp"
#include "mca/port/transfer.hpp"
#include "opal/log.hpp"
#include "opal/topology.hpp"

namespace farside::btl {

Port::Port(Component& component, const Query& query, std::uint64_t name, PortListener& listener)
    : name_(name),
      local_rank_(static_cast<std::uint32_t>(query.local_rank)),
      listener_(listener),
      pools_(std::make_unique<TransferPools>()) {
    std::string reasons;
    Status status = Status::unreachable;
    for (const auto& [device, tier] : rank_devices(component.discover(query), device_distance)) {
        try {
            rails_.push_back(std::make_unique<Rail>(device, name, *this, listener));
            rails_.back()->tier = tier;
            explain(Topic::btl, "opened ", device->name, " as rail ", rails_.size() - 1);
            reasons += concat("\n", device->name, " has only put and get");
        } catch (const Error& error) {
            explain(Topic::btl, "passed over ", device->name, ": ", error.what());
            reasons += concat("\n", device->name, ": ", error.what());
            status = error.status();
        }
    }
    assign_roles(rails_, local_rank_);

    const Route best = best_route(rails_);
    if (!best.messages) fail(status, "no device can carry messages:", reasons);
    capabilities_ = capabilities_of(best, rails_);
    capabilities_.node_local = std::all_of(rails_.begin(), rails_.end(), [](const auto& rail) {
        return rail->capabilities().node_local;
    });
    first_context_ = &rails_.front()->context();
    more_to_do_ = rails_.size() > 1;
}

Port::~Port() {
    for (auto& [name, peer] : peers_) {
        if (peer.first_message_) release(peer, *peer.first_message_);
        if (peer.first_spill_) release(peer, *peer.first_spill_);
        while (Fragment* fragment = peer.later_messages_.pop()) release(peer, *fragment);
        while (Fragment* spill = peer.later_spills_.pop()) release(peer, *spill);
    }
}

Bytes Port::address() const {
    std::vector<Bytes> addresses;
    addresses.reserve(rails_.size());
    RailList list{.number = name_, .parts = {}, .local_rank = local_rank_};
    for (const auto& rail : rails_) {
        list.parts.push_back({rail->roles, addresses.emplace_back(rail->context().address())});
    }
    return encode(list);
}

/// Both ends must prefer the same rail, or the pair would need two connections.
Route Port::route_to(const RailList& address) const {
    return choose_route(rails_, address, name_ < address.number ? local_rank_ : address.local_rank);
}

bool Port::reaches(ByteView address) const {
    const std::optional<RailList> list = decode_rail_list(address);
    return list && route_to(*list).messages;
}

std::string Port::devices(ByteView address) const {
    const std::optional<RailList> list = decode_rail_list(address);
    return list ? device_names(route_to(*list)) : std::string();
}

Peer& Port::connect(ByteView address) {
    const std::optional<RailList> list = decode_rail_list(address);
    if (!list) {
        fail(Status::bad_argument, "a peer's address of ", address.size(),
             " bytes is malformed; run the same version of Farside on every node");
    }
    if (const auto known = peers_.find(list->number); known != peers_.end()) {
        const Bytes& earlier = known->second.address_;
        if (!std::equal(address.begin(), address.end(), earlier.begin(), earlier.end())) {
            fail(Status::bad_argument, "two ports are both named ", list->number);
        }
        return known->second;
    }

    Route route = route_to(*list);
    if (!route.messages) {
        fail(Status::unreachable, "no message can reach peer ", list->number, " from ",
             device_names(best_route(rails_)));
    }
    if (is_verbose(Topic::btl)) {
        explain(Topic::btl, "peer ", list->number, ": ", describe_route(route));
    }
    // The other paths connect when memory is imported: many peers only ever get messages.
    Context& context = route.messages->rail->context();
    Endpoint& endpoint = context.connect(list->parts[route.messages->far_rail].bytes);
    Bytes copy(address.begin(), address.end());

    Peer& peer = peers_[list->number];
    peer.context_ = &context;
    peer.endpoint_ = &endpoint;
    peer.direct_ = !lost_a_peer_;
    peer.name_ = list->number;
    peer.address_ = std::move(copy);
    peer.capabilities_ = capabilities_of(route, rails_);
    peer.route_ = std::move(route);
    endpoint.owner = &peer;
    peer.lanes_.reserve(peer.route_.data.size());
    if (const std::vector<Path>& paths = peer.route_.candidates; paths.size() > 1) {
        peer.probe_ = std::make_shared<RailProbe>(paths, peer.address_, peer);
        peer.undecided_ = paths.front() == peer.route_.messages;
    } else {
        choose_lanes(peer);
    }
    return peer;
}

void Port::follow_probe(Peer& peer) noexcept {
    using Finding = RailProbe::Trial::Finding;
    const bool needs_lanes = peer.lanes_.empty() && !peer.transfers_.empty();
    const bool needs_atomics = peer.route_.atomics && !peer.transfers_.empty() &&
                               peer.probe_->finding(*peer.route_.atomics) == Finding::none;
    if (peer.failure_ || (!peer.undecided_ && !needs_lanes && !needs_atomics)) return;
    awaits_unsignalled_ = true;
    RailProbe& probe = *peer.probe_;
    probe.advance(needs_lanes || needs_atomics);

    const RailProbe::Trial* best = probe.best();
    if (!best) return abandon(peer, probe.last_failure());
    if (peer.undecided_ && best->finding == Finding::open) {
        peer.context_ = &best->path.rail->context();
        peer.endpoint_ = best->endpoint;
        peer.undecided_ = false;
    }
    if (peer.route_.atomics && probe.finding(*peer.route_.atomics) == Finding::dead) {
        peer.capabilities_.atomics = Rdma::none;
    }
    const auto unknown = [&](const Path& path) { return probe.finding(path) == Finding::none; };
    if (!needs_lanes || std::ranges::any_of(peer.route_.data, unknown)) return;
    choose_lanes(peer);
    if (peer.lanes_.empty() && !peer.route_.data.empty())
        abandon(peer, {Status::unreachable, 0, "no device with put and get leads to it"});
}

void Port::choose_lanes(Peer& peer) noexcept {
    std::uint32_t least_speed = UINT32_MAX;
    for (std::size_t index = 0; index < peer.route_.data.size(); ++index) {
        const Path& path = peer.route_.data[index];
        if (peer.probe_ && peer.probe_->finding(path) != RailProbe::Trial::Finding::open) continue;
        peer.lanes_.push_back(index);
        least_speed = std::min(least_speed, path.rail->capabilities().speed);
        peer.top_speed_ = std::max(peer.top_speed_, path.rail->capabilities().speed);
    }
    if (least_speed == 0) peer.top_speed_ = 0;
    if (!peer.lanes_.empty() && peer.capabilities_.put != Rdma::none) {
        peer.max_inline_ = peer.route_.data[peer.lanes_.front()].rail->capabilities().max_inline;
    }
}

std::vector<RailTraffic> Port::traffic() const {
    std::vector<RailTraffic> all;
    all.reserve(rails_.size());
    for (const auto& rail : rails_)
        all.push_back({rail->name(), rail->bytes_carried, rail->bytes_copied});
    return all;
}

std::vector<int> Port::wait_descriptors() const { return descriptors(&Context::wait_descriptor); }
std::vector<int> Port::bell_descriptors() const { return descriptors(&Context::bell_descriptor); }

std::vector<int> Port::descriptors(int (Context::*of)() const noexcept) const {
    std::vector<int> all;
    for (const auto& rail : rails_) {
        if (const int descriptor = (rail->context().*of)(); descriptor >= 0)
            all.push_back(descriptor);
    }
    return all;
}

}  // namespace farside::btl
