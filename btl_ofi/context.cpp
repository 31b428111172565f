#include "btl_ofi/context.hpp"

#include <unistd.h>

#include <functional>

#include "btl_ofi/parameters.hpp"
#include "opal/topology.hpp"

namespace farside::btl::ofi {
namespace {

constexpr std::size_t short_capacity = 1024 - sizeof(Envelope);

std::size_t longest_message(const Device& device) {
    return sizeof(Envelope) + device.capabilities.max_message;
}

/// A provider of sockets keeps its bell on the interface that it was given.
std::optional<Network> out_of_band_host(const Device& device) {
    if (device.provider.kind == Provider::Kind::sockets)
        return device.networks[device.network_index];
    return device.capabilities.node_local ? oob::loopback_host()
                                          : oob::default_host(device.query.single_node);
}

std::optional<WakeTimer> wake_timer_for(const Provider& provider, const LocalEndpoint& local) {
    const bool signals_everything =
        provider.kind == Provider::Kind::sockets || provider.kind == Provider::Kind::verbs;
    if (signals_everything && local.wait_descriptor() >= 0) return std::nullopt;
    return WakeTimer(local.wait_descriptor());
}

Address address_of(const Device& device, const LocalEndpoint& local, std::uint64_t name,
                   const oob::Sockets& oob) {
    const fi_info& info = local.info();
    const std::string protocol = concat(info.fabric_attr->prov_name, " ", info.ep_attr->protocol,
                                        " ", device.capabilities.max_message);
    const Address::Identity identity{
        .secret = random_word(),
        .node = node_id(),
        .protocol = std::hash<std::string>{}(protocol),
        .source = name,
        .process = getpid(),
        .network_index = static_cast<std::uint16_t>(device.network_index),
        .network_count = static_cast<std::uint16_t>(device.networks.size()),
        .oob = oob.address()};
    return {identity, device.networks, local.name()};
}

/// Spells the file in a shm name "/NAME", which the provider doesn't know for its own.
Bytes without_short_cut(Bytes name) {
    const std::string_view text(reinterpret_cast<const char*>(name.data()), name.size());
    if (const std::size_t scheme = text.find("://"); scheme != std::string_view::npos) {
        name.insert(name.begin() + static_cast<std::ptrdiff_t>(scheme) + 3, std::byte{'/'});
    }
    return name;
}

}  // namespace

Context::Context(Device& device, const ContextConfig& config)
    : device_(device),
      provider_(device.provider),
      receiver_(*config.receiver),
      name_(config.name),
      reconnect_timeout_(parameters::reconnect_timeout.get()),
      local_(*device.info, provider_, longest_message(device)),
      inject_size_(local_.info().tx_attr->inject_size),
      wake_timer_(wake_timer_for(provider_, local_)),
      oob_(out_of_band_host(device), provider_.needs_stop_detector()),
      address_(address_of(device, local_, name_, oob_)),
      registry_(provider_, *local_.info().domain_attr, local_.domain(), local_.endpoint()),
      receives_(local_, provider_, registry_, longest_message(device), address_.identity.secret,
                receiver_),
      short_fragments_({.payload_size = sizeof(Envelope) + short_capacity,
                        .chunk_items = 32,
                        .max_items = parameters::max_fragments.get(),
                        .source = &registry_,
                        .owner = static_cast<BasicFreeList*>(&short_fragments_)}),
      long_fragments_({.payload_size = longest_message(device),
                       .chunk_items = 8,
                       .max_items = parameters::max_fragments.get(),
                       .source = &registry_,
                       .owner = static_cast<BasicFreeList*>(&long_fragments_)}),
      operations_({.payload_size = sizeof(Operation::Scratch),
                   .source = &registry_,
                   .owner = &every_operation_}) {
    try {
        receives_.post_buffers();
    } catch (...) {
        local_.close();
        throw;
    }
}

Context::~Context() {
    if (!closed_) local_.close();
}

bool Context::reaches(ByteView address) const {
    const auto peer = Address::decode(address);
    return peer && address_.reaches(*peer, device_->capabilities.node_local);
}

Endpoint& Context::connect(ByteView address) {
    std::string key(reinterpret_cast<const char*>(address.data()), address.size());
    if (const auto known = peers_.find(key); known != peers_.end()) return *known->second;

    const auto decoded = Address::decode(address);
    if (!decoded || decoded->identity.protocol != address_.identity.protocol) {
        fail(Status::unreachable, device_->name, " can't connect to a peer that has another ",
             "transport, provider or btl_ofi_max_message; give all ranks the same");
    }
    if (closed_)
        fail(Status::transport_failed, device_->name, " was closed when a peer fell silent");
    const bool short_cut = provider_.kind == Provider::Kind::shared_memory &&
                           decoded->identity.process == address_.identity.process &&
                           shm_short_cut_is_broken();
    const fi_addr_t destination =
        local_.insert(short_cut ? without_short_cut(decoded->name) : decoded->name);
    auto peer = make<Peer>(*decoded, destination, provider_.kind);
    return *peers_.emplace(std::move(key), std::move(peer)).first->second;
}

btl::Fragment* Context::allocate(std::size_t size) {
    if (size > device_->capabilities.max_message) {
        fail(Status::bad_argument, "a message of ", size, " bytes is too long for ",
             device_->name.c_str());
    }
    Fragment* fragment = (size <= short_capacity ? short_fragments_ : long_fragments_).get();
    if (fragment != nullptr) fragment->completion = nullptr;
    return fragment;
}

void Context::release(btl::Fragment& fragment) noexcept {
    static_cast<Fragment&>(fragment).pool.put(fragment);
}

Ref<btl::Region> Context::register_memory(std::byte* start, std::size_t size, Access access) {
    if (closed_)
        fail(Status::transport_failed, device_->name, " was closed when a peer fell silent");
    return registry_.register_memory(start, size, access);
}

Ref<btl::RemoteKey> Context::import_key(Endpoint& /*peer*/, ByteView key) {
    return registry_.import_key(key);
}

}  // namespace farside::btl::ofi
