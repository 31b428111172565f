#include "btl_uct/device.hpp"

#include <algorithm>

#include "btl_uct/context.hpp"

namespace farside::btl::uct {
namespace {

/// Below both put_short's limit and the kernel's for one cross-memory copy.
constexpr std::size_t longest_transfer = std::size_t{1} << 30;
constexpr std::size_t longest_inline_put = 256;
constexpr std::size_t shortest_max_message = 4096;

std::size_t max_message(const Interface& interface) {
    if (!interface.offers(UCT_IFACE_FLAG_AM_BCOPY)) return 0;
    const auto& limits = interface.attributes().cap.am;
    const std::size_t longest = std::max(
        limits.max_bcopy, interface.offers(UCT_IFACE_FLAG_AM_ZCOPY) ? limits.max_zcopy : 0);
    if (longest < sizeof(Envelope) + shortest_max_message) {
        fail(Status::unsupported, "its segments hold only ", longest,
             " bytes; raise or unset UCX's SEG_SIZE");
    }
    return (longest - sizeof(Envelope)) / alignof(Envelope) * alignof(Envelope);
}

Capabilities capabilities_of(const Resource& resource, const Domain& domain,
                             const Interface& interface) {
    const auto& limits = interface.attributes().cap;
    const Rdma kind =
        resource.transport->family == Family::sockets ? Rdma::software : Rdma::hardware;
    constexpr std::uint64_t atomics = UCS_BIT(UCT_ATOMIC_OP_ADD) | UCS_BIT(UCT_ATOMIC_OP_CSWAP);

    Capabilities result;
    result.max_message = max_message(interface);
    if (limits.flags & (UCT_IFACE_FLAG_PUT_BCOPY | UCT_IFACE_FLAG_PUT_ZCOPY)) result.put = kind;
    if (limits.flags & (UCT_IFACE_FLAG_GET_BCOPY | UCT_IFACE_FLAG_GET_ZCOPY)) result.get = kind;
    if ((limits.atomic64.fop_flags & atomics) == atomics) result.atomics = kind;
    // In shared memory an atomic is over when its call returns. PCIe may let a read pass one.
    result.gets_follow_atomics =
        result.atomics != Rdma::none && result.get != Rdma::none &&
        (resource.transport->family != Family::infiniband || resource.transport->fences_reads());

    result.max_transfer = longest_transfer;
    if (interface.offers(UCT_IFACE_FLAG_PUT_ZCOPY)) {
        result.max_transfer = std::min(result.max_transfer, limits.put.max_zcopy);
    }
    if (interface.offers(UCT_IFACE_FLAG_GET_ZCOPY)) {
        result.max_transfer = std::min(result.max_transfer, limits.get.max_zcopy);
    }
    if (resource.transport->family == Family::infiniband &&
        interface.offers(UCT_IFACE_FLAG_PUT_SHORT))
        result.max_inline = std::min(limits.put.max_short, longest_inline_put);
    result.rdma_threshold = resource.transport->rdma_threshold;
    result.registers_memory = domain.exposes_any_memory();
    result.needs_local_region = domain.needs_local_handles();
    result.node_local = resource.is_node_local();
    return result;
}

}  // namespace

Device::Device(Resource resource, const Query& query)
    : resource_(std::move(resource)), single_node_(query.single_node) {
    name = resource_.name();
    hardware = resource_.hardware();
    const Domain domain(resource_);
    const Interface interface(domain, *resource_.transport, resource_.device, nullptr);
    if (resource_.transport->is_dc() && !interface.offers(UCT_IFACE_FLAG_ERRHANDLE_PEER_FAILURE))
        fail(Status::unsupported, "it can't report a lost peer with this UCX_DC_MLX5_TX_POLICY");
    capabilities = capabilities_of(resource_, domain, interface);
    default_route_ = interface.attributes().priority == 0;
}

std::optional<Network> Device::out_of_band_host() const {
    if (capabilities.max_message == 0) return std::nullopt;
    if (capabilities.node_local) return oob::loopback_host();
    if (resource_.transport->family == Family::infiniband) return oob::default_host(single_node_);
    for (const btl::Interface& interface : system_interfaces()) {
        if (interface.name == resource_.device) return interface.network;
    }
    return std::nullopt;
}

Ref<btl::Context> Device::open(const ContextConfig& config) {
    const SignalGuard guard;
    return make<Context>(*this, config);
}

}  // namespace farside::btl::uct
