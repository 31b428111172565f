#include "btl_verbs/device.hpp"

#include <endian.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <fstream>
#include <thread>

#include "btl_verbs/context.hpp"
#include "btl_verbs/parameters.hpp"
#include "opal/log.hpp"

namespace farside::btl::verbs {
namespace {

constexpr int max_reads_in_flight = 16;
constexpr int addressable_gids = 256;
constexpr std::size_t subnet_prefix_size = 8;

/// Limited members of a partition can't talk to each other, and the first key may be such a one.
std::uint16_t choose_partition(ibv_context& adapter, std::uint8_t number, const ibv_port_attr& port,
                               std::optional<std::uint16_t> wanted) {
    constexpr unsigned full_member = 0x8000;
    for (std::uint16_t index = 0; index < port.pkey_tbl_len; ++index) {
        __be16 entry = 0;
        if (ibv_query_pkey(&adapter, number, index, &entry) != 0) continue;
        const unsigned key = be16toh(entry);
        if (wanted ? (key | full_member) == (*wanted | full_member) : key > full_member)
            return index;
    }
    if (wanted)
        fail(Status::bad_argument, "the port is not in the partition that ",
             parameters::partition.name, " names");
    return 0;
}

/// In Mbit/s, to the nearest marketed figure.
std::uint32_t speed_of(const ibv_port_attr& port) {
    // By the position of the one bit in each field.
    constexpr std::array<std::uint32_t, 8> lanes{1, 4, 8, 12, 2};
    constexpr std::array<std::uint32_t, 8> per_lane{2500,  5000,  10000, 10000,
                                                    14000, 25000, 50000, 100000};
    if (port.active_width == 0 || port.active_speed == 0) return 0;
    return lanes[std::countr_zero(port.active_width)] *
           per_lane[std::countr_zero(port.active_speed)];
}

/// Half of the adapter is left to the MPI's own stack and to the kernel.
std::size_t share_of_queue_pairs(const ibv_device_attr& limits, const Query& query) {
    constexpr std::size_t most = 4096;  // each pins its send queue
    std::size_t ranks = query.ranks_on_node;
    if (ranks == 0) {
        ranks = std::max(std::thread::hardware_concurrency(), 1U);
        if (query.ranks != 0) ranks = std::min(ranks, query.ranks);
    }
    const std::size_t contexts =
        ranks * limits.phys_port_cnt * (query.another_port_follows ? 2 : 1);
    return std::clamp<std::size_t>(limits.max_qp / 2 / contexts, 1, most);
}

/// What UCX would use, since sites make that class the lossless one.
std::uint8_t usual_traffic_class(const std::string& adapter, std::uint8_t port, Fabric fabric) {
    if (fabric != Fabric::roce_v2_ipv4 && fabric != Fabric::roce_v2_ipv6) return 0;
    constexpr std::string_view label = "Global tclass=";
    std::string line;
    std::getline(
        std::ifstream(concat("/sys/class/infiniband/", adapter, "/tc/", port, "/traffic_class")),
        line);
    const auto own =
        line.starts_with(label) ? mca::parse_number(line.substr(label.size())) : std::nullopt;
    return own && *own <= UINT8_MAX ? static_cast<std::uint8_t>(*own) : 106;
}

Fabric fabric_of(const ibv_gid_entry& entry, const ibv_port_attr& port) {
    if (port.link_layer != IBV_LINK_LAYER_ETHERNET) return Fabric::infiniband;
    if (entry.gid_type != IBV_GID_TYPE_ROCE_V2) return Fabric::roce_v1;
    constexpr std::array<std::uint8_t, 12> ipv4_prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xFF, 0xFF};
    const bool ipv4 = std::memcmp(entry.gid.raw, ipv4_prefix.data(), ipv4_prefix.size()) == 0;
    return ipv4 ? Fabric::roce_v2_ipv4 : Fabric::roce_v2_ipv6;
}

/// Higher for a GID that more peers can be expected to reach.
int merit(const ibv_gid_entry& entry, const ibv_port_attr& port) {
    const auto& raw = entry.gid.raw;
    switch (fabric_of(entry, port)) {
        case Fabric::roce_v2_ipv4: return raw[12] == 169 && raw[13] == 254 ? 2 : 4;  // link-local?
        case Fabric::roce_v2_ipv6: return raw[0] == 0xFE && raw[1] == 0x80 ? 1 : 3;
        default: return 0;
    }
}

ibv_gid_entry choose_gid(ibv_context& adapter, std::uint8_t number, const ibv_port_attr& port,
                         std::optional<std::uint8_t> wanted) {
    std::optional<ibv_gid_entry> best;
    for (int index = 0; index < std::min(port.gid_tbl_len, addressable_gids); ++index) {
        if (wanted && index != *wanted) continue;
        ibv_gid_entry entry{};
        if (ibv_query_gid_ex(&adapter, number, index, &entry, 0) != 0) continue;
        if (!best || merit(entry, port) > merit(*best, port)) best = entry;
    }
    if (best) return *best;
    if (!wanted) fail(Status::unreachable, "the port has no GID; give its interface an address");
    fail(Status::bad_argument, "the port has no GID ", *wanted, "; set ",
         parameters::gid_index.name, " (or UCX_IB_GID_INDEX) to one that \"ibv_devinfo -v\" lists");
}

/// RC keeps a read behind an atomic, but PCIe lets it pass one that the adapter hands on as such.
bool has_pcie_atomics(ibv_context& adapter) {
    ibv_device_attr_ex attributes{};
    check(ibv_query_device_ex(&adapter, nullptr, &attributes), "query it");
    return (attributes.pci_atomic_caps.fetch_add | attributes.pci_atomic_caps.compare_swap) != 0;
}

}  // namespace

Device::Device(std::shared_ptr<ibv_context> adapter, const ibv_device_attr& limits,
               std::uint8_t port, const Settings& settings)
    : adapter_(std::move(adapter)), limits_(limits), settings_(settings), port_(port) {
    ibv_port_attr state{};
    check(ibv_query_port(adapter_.get(), port, &state), "query the port");
    if (state.state != IBV_PORT_ACTIVE) {
        fail(Status::unreachable, "the port is not active (", ibv_port_state_str(state.state), ")");
    }
    const ibv_gid_entry gid = choose_gid(*adapter_, port, state, settings.gid_index);
    gid_index_ = static_cast<std::uint8_t>(gid.gid_index);

    std::memcpy(address_.gid.data(), gid.gid.raw, address_.gid.size());
    address_.max_message = settings.max_message;
    address_.lid = state.lid;
    address_.fabric = fabric_of(gid, state);
    address_.mtu = static_cast<std::uint8_t>(state.active_mtu);
    address_.reads_served = std::min(limits.max_qp_rd_atom, max_reads_in_flight);
    max_queue_pairs_ =
        settings.max_queue_pairs.value_or(share_of_queue_pairs(limits, settings.query));
    const bool four_fit =
        std::max<std::size_t>(settings.query.ranks, 1) * queue_pairs <= max_queue_pairs_;
    address_.one_queue_pair = settings.one_queue_pair.value_or(!four_fit) ? 1 : 0;
    partition_index_ = choose_partition(*adapter_, port, state, settings.partition);
    routes_by_gid_ =
        address_.fabric != Fabric::infiniband || (state.flags & IBV_QPF_GRH_REQUIRED) != 0;

    hardware = ibv_get_device_name(adapter_->device);
    name = concat(hardware, ":", port);
    traffic_class_ =
        settings.traffic_class.value_or(usual_traffic_class(hardware, port, address_.fabric));
    capabilities = {.max_message = settings.max_message,
                    .put = Rdma::hardware,
                    .get = Rdma::hardware,
                    .atomics = limits.atomic_cap == IBV_ATOMIC_NONE ? Rdma::none : Rdma::hardware,
                    .max_transfer = std::min<std::size_t>(state.max_msg_sz, 1U << 30U),
                    .rdma_threshold = parameters::rdma_threshold.get(),
                    .registers_memory = true,
                    .needs_local_region = true,
                    .speed = speed_of(state),
                    .gets_follow_atomics = !has_pcie_atomics(*adapter_),
                    .max_inline = settings.max_inline};
    explain(Topic::btl, "verbs: ", name, " uses GID ", gid_index_, ", P_Key index ",
            partition_index_, ", service level ", settings.service_level, ", traffic class ",
            traffic_class_, " and at most ", max_queue_pairs_, " queue pairs, ",
            address_.one_queue_pair != 0 ? "one" : "four", " for each peer");
}

Ref<btl::Context> Device::open(const ContextConfig& config) { return Context::open(*this, config); }

bool Device::is_active() const noexcept {
    ibv_port_attr state{};
    return ibv_query_port(adapter_.get(), port_, &state) == 0 && state.state == IBV_PORT_ACTIVE;
}

bool Device::reaches(const Address& peer) const noexcept {
    if (peer.version != address_.version || peer.fabric != address_.fabric ||
        peer.max_message != address_.max_message) {
        return false;
    }
    // RoCE may be routed, so its addresses tell nothing more.
    return peer.fabric != Fabric::infiniband ||
           std::memcmp(peer.gid.data(), address_.gid.data(), subnet_prefix_size) == 0;
}

ibv_ah_attr Device::route_to(const Address& peer) const noexcept {
    ibv_ah_attr route{};
    route.dlid = peer.lid;
    route.sl = settings_.service_level;
    route.port_num = port_;
    if (routes_by_gid_) {
        route.is_global = 1;
        std::memcpy(route.grh.dgid.raw, peer.gid.data(), peer.gid.size());
        route.grh.sgid_index = gid_index_;
        route.grh.hop_limit = 64;
        route.grh.traffic_class = traffic_class_;
    }
    return route;
}

unsigned Device::remote_access() const noexcept {
    const unsigned access =
        IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
    return capabilities.atomics == Rdma::none ? access : access | IBV_ACCESS_REMOTE_ATOMIC;
}

}  // namespace farside::btl::verbs
