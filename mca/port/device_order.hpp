#pragma once

// In which order a port prefers its devices.

#include <functional>
#include <span>
#include <string_view>
#include <tuple>
#include <vector>

#include "mca/btl.hpp"

namespace farside::btl {

struct RankedDevice {
    Ref<Device> device;
    unsigned tier = 0;  ///< neighbours with one tier are interchangeable
};

/// Puts the nearest first among devices that are alike. The component's order decides the rest: a
/// near Ethernet port doesn't beat a far InfiniBand one, nor a near slow port a far fast one.
FARSIDE_API std::vector<RankedDevice> rank_devices(
    const std::vector<Ref<Device>>& devices,
    const std::function<unsigned(std::string_view)>& distance_of);

/// The indices of `tiers`, best first, for the rank whose index on its node is `local_rank`. Each
/// rank starts one device further into a tier.
FARSIDE_API std::vector<std::size_t> order_for_rank(std::span<const unsigned> tiers,
                                                    std::size_t local_rank);

/// Devices of one class are about as fast as each other, so they may share a transfer.
inline auto class_of(const Capabilities& can) {
    return std::tuple(can.put, can.get, can.node_local);
}

}  // namespace farside::btl
