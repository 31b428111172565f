#include "btl_verbs/device.hpp"

#include <endian.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <thread>

#include "btl_verbs/context.hpp"
#include "btl_verbs/parameters.hpp"
#include "opal/log.hpp"

namespace farside::btl::verbs {
namespace {

constexpr int max_reads_in_flight = 16;
constexpr int addressable_gids = 256;
constexpr std::size_t subnet_prefix_size = 8;

std::optional<std::uint8_t> read_gid_index() {
    const std::string text = parameters::gid_index.get();
    if (text == "auto") return std::nullopt;
    const auto index = mca::parse_number(text);
    if (index && *index < addressable_gids) return static_cast<std::uint8_t>(*index);
    warn(concat(parameters::gid_index.name, " is \"", text,
                "\", but must be auto or from 0 to 255; using auto."));
    return std::nullopt;
}

std::optional<std::uint16_t> read_partition() {
    const std::string text = lower_case(parameters::partition.get());
    if (text == "auto") return std::nullopt;
    char* end = nullptr;
    const unsigned long key = std::strtoul(text.c_str(), &end, 0);
    if (*end != '\0' || key == 0 || key > UINT16_MAX) {
        fail(Status::bad_argument, parameters::partition.name, " is \"", text,
             "\", but must be auto or from 0x0001 to 0xffff");
    }
    return static_cast<std::uint16_t>(key);
}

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

/// Whether a node full of ranks that each reach every other would take over half of the adapter.
bool would_exhaust(const ibv_device_attr& limits, std::size_t ranks) {
    const std::size_t here = std::min<std::size_t>(ranks, std::thread::hardware_concurrency());
    return std::cmp_greater(here * ranks * queue_pairs, limits.max_qp / 2);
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
         parameters::gid_index.name, " to one that \"ibv_devinfo -v\" lists");
}

}  // namespace

Settings Settings::read(std::size_t ranks) {
    Settings settings;
    settings.ranks = ranks;
    settings.partition = read_partition();
    if (const std::uint64_t pairs = parameters::queue_pairs.get())
        settings.one_queue_pair = pairs == 1;
    settings.gid_index = read_gid_index();
    settings.service_level = static_cast<std::uint8_t>(parameters::service_level.get());
    settings.traffic_class = static_cast<std::uint8_t>(parameters::traffic_class.get());
    settings.ack_timeout = static_cast<std::uint8_t>(parameters::ack_timeout.get());
    const std::uint64_t credits = parameters::credits.get();
    for (std::size_t size_class = 0; size_class < size_classes; ++size_class) {
        settings.window[size_class] = std::max<std::uint8_t>(credits >> size_class, 1);
    }
    settings.window[ring_credit] = static_cast<std::uint8_t>(parameters::eager_slots.get());
    settings.max_message = static_cast<std::uint32_t>(parameters::max_message.get());
    settings.max_inline = static_cast<std::uint32_t>(parameters::max_inline.get());
    settings.buffered_peers = parameters::buffered_peers.get();
    settings.send_buffers = parameters::send_buffers.get();
    settings.eager_peers = parameters::eager_peers.get();
    settings.eager_threshold = parameters::eager_threshold.get();
    settings.connect_timeout = parameters::connect_timeout.get();
    return settings;
}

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
    address_.one_queue_pair =
        settings.one_queue_pair.value_or(would_exhaust(limits, settings.ranks)) ? 1 : 0;
    partition_index_ = choose_partition(*adapter_, port, state, settings.partition);
    routes_by_gid_ =
        address_.fabric != Fabric::infiniband || (state.flags & IBV_QPF_GRH_REQUIRED) != 0;

    hardware = ibv_get_device_name(adapter_->device);
    name = concat(hardware, ":", port);
    capabilities = {.max_message = settings.max_message,
                    .put = Rdma::hardware,
                    .get = Rdma::hardware,
                    .atomics = limits.atomic_cap == IBV_ATOMIC_NONE ? Rdma::none : Rdma::hardware,
                    .max_transfer = std::min<std::size_t>(state.max_msg_sz, 1U << 30U),
                    .rdma_threshold = parameters::rdma_threshold.get(),
                    .registers_memory = true,
                    .needs_local_region = true,
                    .speed = speed_of(state)};
    explain(Topic::btl, "verbs: ", name, " uses GID ", gid_index_, ", P_Key index ",
            partition_index_,
            address_.one_queue_pair != 0 ? " and one queue pair" : " and four queue pairs",
            " for each peer");
}

Ref<btl::Context> Device::open(const ContextConfig& config) { return make<Context>(*this, config); }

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
        route.grh.traffic_class = settings_.traffic_class;
    }
    return route;
}

unsigned Device::remote_access() const noexcept {
    const unsigned access =
        IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
    return capabilities.atomics == Rdma::none ? access : access | IBV_ACCESS_REMOTE_ATOMIC;
}

}  // namespace farside::btl::verbs
