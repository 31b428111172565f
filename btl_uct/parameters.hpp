#pragma once

#include <array>

#include "mca/parameter.hpp"

namespace farside::btl::uct::parameters {

inline constexpr mca::List transports{
    {"btl_uct_transports", "",
     "UCT transports to use, from posix, sysv, cma, rc_mlx5, dc_mlx5, rc_verbs and tcp. Empty "
     "means all but sysv and tcp, which have weaker access control."}};

inline constexpr mca::List devices{
    {"btl_uct_devices", "",
     "Network devices to use, as in mlx5_0:1,eth0; a leading ^ excludes them instead. Empty means "
     "those in UCX_NET_DEVICES, which mpirun does not pass on to other nodes."}};

inline constexpr mca::Number max_fragments{
    {"btl_uct_max_fragments", "1024", "The most send buffers that one context may hold."},
    128,
    1 << 20};

inline constexpr mca::Duration connect_timeout{
    {"btl_uct_connect_timeout", "30",
     "Seconds after which a peer has failed if it doesn't acknowledge an RC connection request. A "
     "peer that is stopped is waited for."},
    std::chrono::seconds(1)};

inline constexpr std::array<const mca::Parameter*, 4> all{&transports, &devices, &max_fragments,
                                                          &connect_timeout};

}  // namespace farside::btl::uct::parameters
