#pragma once

// Which of a port's rails serve a peer.

#include <memory>
#include <span>

#include "mca/port/rail.hpp"
#include "mca/port/wire.hpp"

namespace farside::btl {

using Rails = std::span<const std::unique_ptr<Rail>>;

void assign_roles(Rails rails, std::size_t local_rank);

/// The route to the port with this address, for two ports that go by that `local_rank`'s order of
/// rails. Contacts nobody.
Route choose_route(Rails rails, const RailList& address, std::size_t local_rank);
/// The route to a peer that every rail reaches.
Route best_route(Rails rails);

/// What a port offers over a route that has `messages`.
Capabilities capabilities_of(const Route& route, Rails rails);
/// The route's devices, each once.
std::string device_names(const Route& route);
std::string describe_route(const Route& route);

}  // namespace farside::btl
