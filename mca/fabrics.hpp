#pragma once

// This node's fabric adapters, as sysfs shows them. Nothing here loads a network library.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "mca/btl.hpp"
#include "opal/api.hpp"

namespace farside::mca {

/// Best first. `other` is an RDMA device that MPIs leave alone by default, such as iWARP's.
enum class Fabric : std::uint8_t { infiniband, omni_path, slingshot, efa, roce, other };

/// One port of an adapter.
struct Adapter {
    std::string name;  ///< "mlx5_0", "cxi0"
    unsigned port = 1;
    Fabric fabric = Fabric::other;
    std::string driver;       ///< the kernel's: "mlx5_core", "hfi1"; empty for a software device
    std::uint32_t speed = 0;  ///< in Mbit/s, or 0 if unknown
    int numa_node = -1;
};

/// The folder that holds `sys` and `dev`: "/", unless a test has set FARSIDE_SYSTEM_ROOT.
FARSIDE_API std::string system_root();

/// The ports that are up and whose device file this process may open, by fabric and then by name.
FARSIDE_API std::vector<Adapter> active_adapters(const std::string& root = system_root());

/// Those of active_adapters() that the MPI would use: all that its settings don't keep it off.
/// Which library the MPI drives an adapter with is unknown, so any one's setting counts.
FARSIDE_API std::vector<Adapter> mpi_adapters(const std::string& root = system_root());

/// For messages: "InfiniBand (mlx5_0, mlx5_1) and RoCE (mlx5_2)". Takes the order above.
FARSIDE_API std::string describe_adapters(std::span<const Adapter> adapters);

/// The entry for "mlx5_0:1", or the first for "mlx5_0". Null if there is none.
FARSIDE_API const Adapter* find_adapter(std::span<const Adapter> adapters, std::string_view name);

/// Indexes into `names`, in the order in which this rank should prefer those adapters: by fabric,
/// by speed, and by distance from its cores. The ranks of a node take turns among equals.
FARSIDE_API std::vector<std::size_t> adapter_order(std::span<const std::string> names,
                                                   std::size_t local_rank,
                                                   const std::string& root = system_root());

/// For adapters that serve as rails side by side, which the port spreads ranks over: puts `devices`
/// in order, and gives them their `group` and speed. `names` are theirs, as find_adapter() takes
/// them.
FARSIDE_API void order_rails(std::span<Ref<btl::Device>> devices,
                             std::span<const std::string> names);

/// Whether UCX_TLS leaves UCX the InfiniBand transport `name`, such as "dc_mlx5".
FARSIDE_API bool ucx_allows_transport(std::string_view name);

}  // namespace farside::mca
