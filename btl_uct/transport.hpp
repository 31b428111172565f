#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>

#include "btl_uct/compatibility.hpp"

namespace farside::btl::uct {

enum class Family : std::uint8_t { shared_memory, cross_memory, infiniband, sockets };

/// What UCT's attributes don't tell about one of its transports.
struct Transport {
    const char* name;
    std::string_view component;
    Family family;
    std::size_t rdma_threshold;
    bool on_request = false;  ///< used only if `btl_uct_transports` names it

    [[nodiscard]] constexpr bool is_network() const {
        return family == Family::infiniband || family == Family::sockets;
    }
    /// Dynamically connected: it shares a few queue pairs among all peers, and needs no handshake.
    [[nodiscard]] constexpr bool is_dc() const { return std::string_view(name) == "dc_mlx5"; }
    [[nodiscard]] constexpr bool needs_handshake() const {
        return family == Family::infiniband && !is_dc();
    }
    /// Whether reads are fenced behind writes and atomics. Plain RC keeps a read behind a write,
    /// and Soft-RoCE hangs if it must repeat a fenced read.
    [[nodiscard]] constexpr bool fences_reads() const {
        return std::string_view(name).ends_with("_mlx5");
    }
};

/// Best first, in a small job.
inline constexpr std::array<Transport, 7> transports{{
    {"posix", "posix", Family::shared_memory, 1},
    {"sysv", "sysv", Family::shared_memory, 1, true},
    {"cma", "cma", Family::cross_memory, 16 << 10},
    {"rc_mlx5", "ib", Family::infiniband, 16 << 10},
    {"dc_mlx5", "ib", Family::infiniband, 16 << 10},
    {"rc_verbs", "ib", Family::infiniband, 16 << 10},
    {"tcp", "tcp", Family::sockets, 128 << 10, true},
}};

/// Carries the handshakes of transports that connect endpoint to endpoint.
inline constexpr Transport auxiliary_transport{"ud_verbs", "ib", Family::infiniband, 0};

/// A transport on a device.
struct Resource {
    const Transport* transport;
    uct_component_h component;
    std::string domain;
    std::string device;

    [[nodiscard]] std::string name() const { return concat(transport->name, "/", device); }
    /// The device without its port; empty for memory.
    [[nodiscard]] std::string hardware() const {
        return transport->is_network() ? device.substr(0, device.find(':')) : "";
    }
    [[nodiscard]] bool is_loopback() const { return device == "lo"; }
    [[nodiscard]] bool is_node_local() const { return !transport->is_network() || is_loopback(); }
};

// mpirun doesn't pass UCX's variables on, so what we rely on is set here, in every process.
void configure(const Transport& transport, uct_md_config_t* domain);
void configure(const Transport& transport, uct_iface_config_t* interface);

}  // namespace farside::btl::uct
