#pragma once

// Which rails a port opens, and which of them serve a peer.

#include <memory>
#include <span>

#include "mca/port/rail.hpp"
#include "mca/port/wire.hpp"

namespace farside::btl {

using Rails = std::span<const std::unique_ptr<Rail>>;

/// Puts the nearest first among devices that are alike. The component's order decides the rest: a
/// near Ethernet port doesn't beat a far InfiniBand one.
void order_by_distance(std::vector<Ref<Device>>& devices);

void assign_roles(Rails rails);

/// The route to the port with this address. Contacts nobody.
Route choose_route(Rails rails, const RailList& address);
/// The route to a peer that every rail reaches.
Route best_route(Rails rails);

/// What a port offers over a route that has `messages`.
Capabilities capabilities_of(const Route& route, Rails rails);
/// The route's devices, each once.
std::string device_names(const Route& route);
std::string describe_route(const Route& route);

}  // namespace farside::btl
