#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "opal/api.hpp"

namespace farside {

FARSIDE_API std::string host_name();

/// Equal for exactly those processes that count as being on one node: same boot, same host name.
FARSIDE_API std::uint64_t node_id();
/// Equal for exactly those that have the same loopback interface.
FARSIDE_API std::uint64_t network_stack_id();
/// Equal for nodes that share a kernel and so its CPUs, as containers do; by rare chance for
/// others.
FARSIDE_API std::uint32_t machine_id();

/// The CPUs that this node's ranks have between them. A rank's own binding says little, so this
/// asks the launcher, which is the parent unless a script stands between.
FARSIDE_API long cpus_of_launcher();

/// How far the network device `name` ("mlx5_0", "eth0") is from the cores that this process is
/// bound to: 0 for the nearest. Loads hwloc's topology on first use, so ask only when there are
/// several devices to choose from. Devices that hwloc doesn't know come last.
FARSIDE_API unsigned device_distance(std::string_view name);

}  // namespace farside
