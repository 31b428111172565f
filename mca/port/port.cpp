// Opening a port, and connecting it to peers.

#include "mca/port/port.hpp"

#include <algorithm>

#include "mca/port/route.hpp"
#include "mca/port/transfer.hpp"
#include "opal/log.hpp"

namespace farside::btl {

Port::Port(Component& component, const Query& query, std::uint64_t name, PortListener& listener)
    : name_(name), listener_(listener), pools_(std::make_unique<TransferPools>()) {
    std::vector<Ref<Device>> devices = component.discover(query);
    order_by_distance(devices);

    std::string reasons;
    Status status = Status::unreachable;
    for (const Ref<Device>& device : devices) {
        try {
            rails_.push_back(std::make_unique<Rail>(device, name, *this, listener));
            explain(Topic::btl, "opened ", device->name, " as rail ", rails_.size() - 1);
            reasons += concat("\n", device->name, " has only put and get");
        } catch (const Error& error) {
            explain(Topic::btl, "passed over ", device->name, ": ", error.what());
            reasons += concat("\n", device->name, ": ", error.what());
            status = error.status();
        }
    }
    assign_roles(rails_);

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
    Bundle bundle{.number = name_, .parts = {}};
    for (const auto& rail : rails_) {
        bundle.parts.push_back({rail->roles, addresses.emplace_back(rail->context().address())});
    }
    return encode(bundle);
}

bool Port::reaches(ByteView address) const {
    const std::optional<Bundle> bundle = decode_bundle(address);
    return bundle && choose_route(rails_, *bundle).messages;
}

std::string Port::devices(ByteView address) const {
    const std::optional<Bundle> bundle = decode_bundle(address);
    return bundle ? device_names(choose_route(rails_, *bundle)) : std::string();
}

Peer& Port::connect(ByteView address) {
    const std::optional<Bundle> bundle = decode_bundle(address);
    if (!bundle) {
        fail(Status::bad_argument, "a peer's address of ", address.size(),
             " bytes is malformed; run the same version of Farside on every node");
    }
    if (const auto known = peers_.find(bundle->number); known != peers_.end()) {
        const Bytes& earlier = known->second.address_;
        if (!std::equal(address.begin(), address.end(), earlier.begin(), earlier.end())) {
            fail(Status::bad_argument, "two ports are both named ", bundle->number);
        }
        return known->second;
    }

    Route route = choose_route(rails_, *bundle);
    if (!route.messages) {
        fail(Status::unreachable, "no message can reach peer ", bundle->number, " from ",
             device_names(best_route(rails_)));
    }
    if (is_verbose(Topic::btl)) {
        explain(Topic::btl, "peer ", bundle->number, ": ", describe_route(route));
    }
    // The other links connect when memory is imported: many peers only ever get messages.
    Context& context = route.messages->rail->context();
    Endpoint& endpoint = context.connect(bundle->parts[route.messages->far_rail].bytes);
    Bytes copy(address.begin(), address.end());

    Peer& peer = peers_[bundle->number];
    peer.context_ = &context;
    peer.endpoint_ = &endpoint;
    peer.direct_ = !lost_a_peer_;
    peer.name_ = bundle->number;
    peer.address_ = std::move(copy);
    peer.capabilities_ = capabilities_of(route, rails_);
    peer.route_ = std::move(route);
    endpoint.owner = &peer;
    return peer;
}

std::vector<RailTraffic> Port::traffic() const {
    std::vector<RailTraffic> all;
    all.reserve(rails_.size());
    for (const auto& rail : rails_) all.push_back({rail->name(), rail->bytes_carried});
    return all;
}

std::vector<int> Port::wait_descriptors() const {
    std::vector<int> descriptors;
    for (const auto& rail : rails_) {
        const int descriptor = rail->context().wait_descriptor();
        if (descriptor >= 0) descriptors.push_back(descriptor);
    }
    return descriptors;
}

}  // namespace farside::btl
