// Reading adapters from sysfs, and ranking them.

#include "mca/fabrics.hpp"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <climits>
#include <filesystem>
#include <numeric>
#include <tuple>

#include "opal/system.hpp"
#include "opal/text.hpp"

namespace farside::mca {
namespace {

using SysfsPath = std::filesystem::path;

/// Empty if it can't be read.
std::string sysfs_text(const SysfsPath& path) {
    const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    std::array<char, 4096> text{};
    if (!file || read(file.get(), text.data(), text.size() - 1) < 0) return {};
    return std::string(trim(text.data()));
}

/// Sorted, and empty if there is no such folder.
std::vector<std::string> sysfs_entries(const SysfsPath& folder) {
    std::vector<std::string> names;
    std::error_code error;
    for (std::filesystem::directory_iterator entry(folder, error), end; entry != end;
         entry.increment(error)) {
        names.push_back(entry->path().filename());
    }
    std::sort(names.begin(), names.end());
    return names;
}

int leading_integer(std::string_view text, int otherwise) {
    std::from_chars(text.data(), text.data() + text.size(), otherwise);
    return otherwise;
}

/// A container may show the host's adapters in sysfs, and yet lack their device files.
bool can_open_device(const SysfsPath& file) { return access(file.c_str(), R_OK | W_OK) == 0; }

/// What is the same for each port of the adapter whose sysfs folder is `folder`.
Adapter adapter_in(const SysfsPath& folder) {
    std::error_code none;
    return {.name = folder.filename(),
            .driver = std::filesystem::read_symlink(folder / "device/driver", none).filename(),
            .numa_node = leading_integer(sysfs_text(folder / "device/numa_node"), -1)};
}

/// By driver, since udev may rename a device: an EFA is often "rdmap0s6".
Fabric fabric_of(const Adapter& adapter, const SysfsPath& folder, const SysfsPath& port) {
    if (adapter.driver == "hfi1") return Fabric::omni_path;
    if (adapter.driver == "efa") return Fabric::efa;
    if (!sysfs_text(folder / "node_type").ends_with("CA")) return Fabric::other;
    return sysfs_text(port / "link_layer") == "Ethernet" ? Fabric::roce : Fabric::infiniband;
}

void add_verbs_adapters(const SysfsPath& root, std::vector<Adapter>& adapters) {
    const SysfsPath device_files = root / "sys/class/infiniband_verbs";
    for (const std::string& file : sysfs_entries(device_files)) {
        const std::string name = sysfs_text(device_files / file / "ibdev");
        if (name.empty() || !can_open_device(root / "dev/infiniband" / file)) continue;
        const SysfsPath folder = root / "sys/class/infiniband" / name;
        Adapter adapter = adapter_in(folder);
        for (const std::string& number : sysfs_entries(folder / "ports")) {
            const SysfsPath port = folder / "ports" / number;
            if (!sysfs_text(port / "state").ends_with(": ACTIVE")) continue;
            adapter.port = leading_integer(number, 1);
            adapter.fabric = fabric_of(adapter, folder, port);
            adapter.speed = 1000 * leading_integer(sysfs_text(port / "rate"), 0);
            adapters.push_back(adapter);
        }
    }
}

void add_slingshot_adapters(const SysfsPath& root, std::vector<Adapter>& adapters) {
    for (const std::string& name : sysfs_entries(root / "sys/class/cxi")) {
        const SysfsPath folder = root / "sys/class/cxi" / name;
        // Only the adapter's Ethernet interface shows its link.
        const auto is_down = [&](const std::string& interface) {
            return sysfs_text(folder / "device/net" / interface / "operstate") == "down";
        };
        if (!can_open_device(root / "dev" / name) ||
            std::ranges::any_of(sysfs_entries(folder / "device/net"), is_down)) {
            continue;
        }
        adapters.push_back(adapter_in(folder));
        adapters.back().fabric = Fabric::slingshot;
    }
}

/// The numbers in a list such as "0-3,8".
std::vector<int> numbers_in_list(std::string_view list) {
    std::vector<int> numbers;
    for (const std::string_view range : split(list, ',')) {
        const int first = leading_integer(range, 0);
        const int last = leading_integer(range.substr(range.find('-') + 1), first);
        for (int number = first; number <= last; ++number) numbers.push_back(number);
    }
    return numbers;
}

/// The firmware's distance from `numa_node` to the nearest core that this thread may run on.
int distance_to_our_cores(int numa_node, const SysfsPath& root) {
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) != 0) return INT_MAX;
    const SysfsPath folder = root / "sys/devices/system/node";
    const std::vector<int> nodes = numbers_in_list(sysfs_text(folder / "online"));
    const std::string row = sysfs_text(folder / concat("node", numa_node) / "distance");
    const std::vector<std::string_view> distances = split(row, ' ');

    int least = INT_MAX;
    for (std::size_t i = 0; i < std::min(nodes.size(), distances.size()); ++i) {
        const std::string cpus = sysfs_text(folder / concat("node", nodes[i]) / "cpulist");
        const auto is_ours = [&](int cpu) { return CPU_ISSET(cpu, &cores); };
        if (std::ranges::any_of(numbers_in_list(cpus), is_ours))
            least = std::min(least, leading_integer(distances[i], INT_MAX));
    }
    return least;
}

/// Which of `nearest` equal adapters a rank takes, on a node with `groups` such sets. A launcher
/// gives one socket either consecutive ranks or every `groups`-th, and this spreads both evenly.
std::size_t turn_of(std::size_t local_rank, std::size_t nearest, std::size_t groups) {
    return (local_rank + local_rank / std::lcm(nearest, groups)) % nearest;
}

std::string_view fabric_name(Fabric fabric) {
    constexpr std::array<std::string_view, 6> names{"InfiniBand", "Omni-Path", "Slingshot",
                                                    "EFA",        "RoCE",      "RDMA"};
    return names.at(static_cast<std::size_t>(fabric));
}

}  // namespace

std::string system_root() { return environment("FARSIDE_SYSTEM_ROOT").value_or("/"); }

std::vector<Adapter> active_adapters(const std::string& root) {
    std::vector<Adapter> adapters;
    add_verbs_adapters(root, adapters);
    add_slingshot_adapters(root, adapters);
    std::sort(adapters.begin(), adapters.end(), [](const Adapter& a, const Adapter& b) {
        return std::tie(a.fabric, a.name, a.port) < std::tie(b.fabric, b.name, b.port);
    });
    return adapters;
}

std::string describe_adapters(std::span<const Adapter> adapters) {
    std::string text;
    const Adapter* previous = nullptr;
    for (const Adapter& adapter : adapters) {
        if (!previous || previous->fabric != adapter.fabric) {
            text +=
                concat(previous ? ") and " : "", fabric_name(adapter.fabric), " (", adapter.name);
        } else if (previous->name != adapter.name) {
            text += concat(", ", adapter.name);
        }
        previous = &adapter;
    }
    return previous ? text + ")" : text;
}

const Adapter* find_adapter(std::span<const Adapter> adapters, std::string_view name) {
    const auto found = std::ranges::find_if(adapters, [&](const Adapter& adapter) {
        return name == adapter.name || name == concat(adapter.name, ":", adapter.port);
    });
    return found == adapters.end() ? nullptr : &*found;
}

std::vector<std::size_t> adapter_order(std::span<const std::string> names, std::size_t local_rank,
                                       const std::string& root) {
    std::vector<std::size_t> order(names.size());
    std::iota(order.begin(), order.end(), 0);
    if (names.size() < 2) return order;

    using Kind = std::pair<Fabric, std::int64_t>;  // with its speed negated: the least is the best
    std::vector<std::pair<Kind, int>> costs;
    const std::vector<Adapter> adapters = active_adapters(root);
    for (const std::string& name : names) {
        const Adapter* known = find_adapter(adapters, name);
        const Adapter adapter = known ? *known : Adapter{};
        costs.emplace_back(Kind{adapter.fabric, -std::int64_t{adapter.speed}},
                           distance_to_our_cores(adapter.numa_node, root));
    }
    std::sort(order.begin(), order.end(), [&](std::size_t a, std::size_t b) {
        return std::pair(costs[a], a) < std::pair(costs[b], b);
    });

    const auto& best = costs[order.front()];
    const auto nearest = std::ranges::count(costs, best);
    const auto alike = std::ranges::count(costs, best.first, &std::pair<Kind, int>::first);
    const auto turn = static_cast<std::ptrdiff_t>(turn_of(local_rank, nearest, alike / nearest));
    std::rotate(order.begin(), order.begin() + turn, order.begin() + nearest);
    return order;
}

void order_rails(std::span<Ref<btl::Device>> devices, std::span<const std::string> names) {
    const std::vector<Adapter> adapters = active_adapters();
    const std::vector<Ref<btl::Device>> unordered(devices.begin(), devices.end());
    auto place = devices.begin();
    // The same order for all ranks of a socket, since the port pairs rails by their places.
    for (const std::size_t index : adapter_order(names, 0)) {
        btl::Device& device = *(*place++ = unordered[index]);
        if (const Adapter* adapter = find_adapter(adapters, names[index])) {
            device.group = 1 + static_cast<unsigned>(adapter->fabric);
            device.capabilities.speed = adapter->speed;
        }
    }
}

}  // namespace farside::mca
