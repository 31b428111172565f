#include "mca/port/device_order.hpp"

#include <algorithm>
#include <map>

#include "opal/log.hpp"

namespace farside::btl {
namespace {

bool are_alike(const Device& one, const Device& other) {
    const Capabilities& first = one.capabilities;
    const Capabilities& second = other.capabilities;
    return class_of(first) == class_of(second) && one.group == other.group &&
           !one.hardware.empty() && !other.hardware.empty() &&
           (first.speed == second.speed || first.speed == 0 || second.speed == 0);
}

}  // namespace

std::vector<RankedDevice> rank_devices(
    const std::vector<Ref<Device>>& devices,
    const std::function<unsigned(std::string_view)>& distance_of) {
    std::vector<RankedDevice> ranked;
    unsigned tier = 0;
    for (auto first = devices.begin(); first != devices.end();) {
        const auto last = std::find_if(first + 1, devices.end(), [&](const Ref<Device>& device) {
            return !are_alike(**first, *device);
        });
        std::multimap<unsigned, Ref<Device>> by_distance;  // keeps equals in their order
        for (const Ref<Device>& device : std::span(first, last)) {
            const unsigned distance = last - first > 1 ? distance_of(device->hardware) : 0;
            if (last - first > 1) explain(Topic::btl, device->name, " is at distance ", distance);
            by_distance.emplace(distance, device);
        }
        std::optional<unsigned> earlier;
        for (const auto& [distance, device] : by_distance) {
            if (std::exchange(earlier, distance) != distance || device->group == 0) ++tier;
            ranked.push_back({device, tier});
        }
        first = last;
    }
    return ranked;
}

std::vector<std::size_t> order_for_rank(std::span<const unsigned> tiers, std::size_t local_rank) {
    std::vector<std::size_t> order;
    while (order.size() < tiers.size()) {
        const std::size_t first = order.size();
        const auto count = static_cast<std::size_t>(std::ranges::count(tiers, tiers[first]));
        for (std::size_t step = 0; step < count; ++step)
            order.push_back(first + (local_rank + step) % count);
    }
    return order;
}

}  // namespace farside::btl
