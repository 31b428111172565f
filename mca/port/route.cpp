#include "mca/port/route.hpp"

#include <algorithm>

#include "mca/port/device_order.hpp"

namespace farside::btl {
namespace {

std::vector<std::size_t> order_of(Rails rails, std::size_t local_rank) {
    std::vector<unsigned> tiers;
    for (const auto& rail : rails) tiers.push_back(rail->tier);
    return order_for_rank(tiers, local_rank);
}

bool has_atomics(const Rail& rail) {
    return rail.capabilities().registers_memory && rail.capabilities().atomics != Rdma::none;
}

int merit(const Capabilities& can) { return static_cast<int>(can.put) + static_cast<int>(can.get); }

/// `find(index, role, taken)` pairs rail `index` with a far rail that has `role` and is not taken.
template <class Find>
Route route_by(Rails rails, std::size_t local_rank, const Find& find) {
    const std::vector<std::size_t> order = order_of(rails, local_rank);
    const auto first_path = [&](Role far_role, const auto& suits) -> std::optional<Path> {
        for (const std::size_t index : order) {
            if (!suits(*rails[index])) continue;
            if (auto path = find(index, far_role, {})) return path;
        }
        return std::nullopt;
    };

    Route route;
    route.messages = first_path(
        carries_messages, [](const Rail& rail) { return (rail.roles & carries_messages) != 0; });
    for (const std::size_t index : order) {
        const Rail& rail = *rails[index];
        if ((rail.roles & carries_messages) == 0 || rail.capabilities().node_local) continue;
        if (auto path = find(index, carries_messages, route.candidates))
            route.candidates.push_back(*path);
    }
    route.atomics = first_path(serves_atomics, has_atomics);
    // A candidate will have been probed, and connected already.
    for (const Path& path : route.candidates) {
        if (route.atomics && path.far_rail == route.atomics->far_rail && has_atomics(*path.rail))
            route.atomics = path;
    }

    for (const std::size_t index : order) {
        if ((rails[index]->roles & carries_data) == 0) continue;
        const Capabilities& can = rails[index]->capabilities();
        const Capabilities* best =
            route.data.empty() ? nullptr : &route.data[0].rail->capabilities();
        if (!best || merit(can) > merit(*best)) {
            if (auto path = find(index, carries_data, {})) route.data = {*path};
        } else if (class_of(can) == class_of(*best)) {
            if (auto path = find(index, carries_data, route.data)) route.data.push_back(*path);
        }
    }
    return route;
}

std::string names_of(std::span<const Path> paths) {
    std::string names;
    for (auto path = paths.begin(); path != paths.end(); ++path) {
        const auto same_rail = [&](const Path& other) { return other.rail == path->rail; };
        if (std::any_of(paths.begin(), path, same_rail)) continue;
        names += concat(names.empty() ? "" : ", ", path->rail->name());
    }
    return names;
}

}  // namespace

void assign_roles(Rails rails, std::size_t local_rank) {
    bool atomics_served = false;
    for (const std::size_t index : order_of(rails, local_rank)) {
        const auto& rail = rails[index];
        const Capabilities& can = rail->capabilities();
        if (can.max_message > 0) rail->roles |= carries_messages;
        if (!can.registers_memory) continue;
        if (merit(can) > 0) rail->roles |= carries_data;
        if (can.atomics != Rdma::none && !std::exchange(atomics_served, true)) {
            rail->roles |= serves_atomics;
        }
    }
}

Route choose_route(Rails rails, const RailList& address, std::size_t local_rank) {
    return route_by(
        rails, local_rank, [&](std::size_t index, Role role, std::span<const Path> taken) {
            // The far rail of the same rank comes first: nearest with nearest.
            for (std::size_t step = 0; step < address.parts.size(); ++step) {
                const std::size_t far = (index + step) % address.parts.size();
                const auto uses_it = [&](const Path& path) { return path.far_rail == far; };
                if ((address.parts[far].roles & role) != 0 &&
                    std::none_of(taken.begin(), taken.end(), uses_it) &&
                    rails[index]->context().reaches(address.parts[far].bytes)) {
                    return std::optional(Path{rails[index].get(), far});
                }
            }
            return std::optional<Path>();
        });
}

Route best_route(Rails rails) {
    return route_by(rails, 0, [&](std::size_t index, Role, std::span<const Path>) {
        return std::optional(Path{rails[index].get(), index});
    });
}

Capabilities capabilities_of(const Route& route, Rails rails) {
    Capabilities offer{.max_message = SIZE_MAX};
    for (const auto& rail : rails) {
        if ((rail->roles & carries_messages) == 0) continue;
        offer.max_message = std::min(offer.max_message, rail->capabilities().max_message);
    }
    offer.node_local = route.messages && route.messages->rail->capabilities().node_local;
    if (!route.data.empty()) {
        const Capabilities& can = route.data.front().rail->capabilities();
        offer.put = can.put;
        offer.get = can.get;
        offer.max_transfer = SIZE_MAX;
        offer.rdma_threshold = can.rdma_threshold;
        offer.threshold_varies = can.threshold_varies;
        offer.max_inline = can.max_inline;
    }
    if (route.atomics) {
        offer.atomics = route.atomics->rail->capabilities().atomics;
        offer.gets_follow_atomics = route.atomics->rail->capabilities().gets_follow_atomics;
    }
    offer.registers_memory = !route.data.empty() || route.atomics;
    return offer;
}

std::string device_names(const Route& route) {
    std::vector<Path> paths;
    if (route.messages) paths.push_back(*route.messages);
    for (const Path& path : route.data) paths.push_back(path);
    if (route.atomics) paths.push_back(*route.atomics);
    return names_of(paths);
}

std::string describe_route(const Route& route) {
    const auto name = [](const std::optional<Path>& path) {
        return path ? path->rail->name() : "no device";
    };
    return concat("messages by ", name(route.messages), "; put and get by ",
                  route.data.empty() ? "no device" : names_of(route.data), "; atomics by ",
                  name(route.atomics));
}

}  // namespace farside::btl
