#include "opal/topology.hpp"

#include <fcntl.h>
#include <hwloc.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <array>
#include <functional>
#include <limits>
#include <map>
#include <memory>

#include "opal/system.hpp"

namespace farside {
namespace {

using Topology = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;
using CpuSet = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;
using Distances = std::map<std::string, unsigned, std::less<>>;

/// Empty where /proc is hidden; the host name alone then tells nodes apart.
std::string boot_id() {
    const Descriptor file(open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC));
    std::array<char, 64> text{};
    if (!file || read(file.get(), text.data(), text.size() - 1) < 0) return {};
    return text.data();
}

/// FNV-1a. Unlike std::hash, it is the same whichever library built each rank.
std::uint64_t stable_hash(std::string_view text) {
    std::uint64_t hash = 0xcbf29ce484222325;
    for (const char letter : text) {
        hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3;
    }
    return hash;
}

/// Null if hwloc can't describe this machine.
Topology load_topology() {
    hwloc_topology_t handle = nullptr;
    if (hwloc_topology_init(&handle) != 0) return {nullptr, hwloc_topology_destroy};
    Topology topology(handle, hwloc_topology_destroy);
    // These start GPU runtimes, contact displays, or move the calling thread from core to core.
    // The last only names devices that hwloc finds in sysfs anyway, and leaks.
    for (const char* probe : {"x86", "gl", "opencl", "cuda", "nvml", "rsmi", "levelzero", "pci"}) {
        hwloc_topology_set_components(handle, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, probe);
    }
    hwloc_topology_set_io_types_filter(handle, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    hwloc_topology_set_flags(handle, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
    if (hwloc_topology_load(handle) != 0) topology.reset();
    return topology;
}

/// For each device, how many levels up the tree it first shares a branch with our cores.
Distances measure_distances() {
    const Topology topology = load_topology();
    const CpuSet cores(hwloc_bitmap_alloc(), hwloc_bitmap_free);
    if (!topology || !cores) return {};
    if (hwloc_get_cpubind(topology.get(), cores.get(), HWLOC_CPUBIND_PROCESS) != 0) {
        hwloc_bitmap_fill(cores.get());
    }

    Distances distances;
    hwloc_obj_t device = nullptr;
    while ((device = hwloc_get_next_osdev(topology.get(), device))) {
        unsigned levels = 0;
        for (hwloc_obj_t branch = hwloc_get_non_io_ancestor_obj(topology.get(), device);
             branch && !hwloc_bitmap_intersects(branch->cpuset, cores.get());
             branch = branch->parent) {
            ++levels;
        }
        if (device->name) distances.emplace(device->name, levels);
    }
    return distances;
}

}  // namespace

std::string host_name() {
    utsname system{};
    uname(&system);
    return system.nodename;
}

std::uint64_t node_id() { return stable_hash(boot_id() + host_name()); }

std::uint64_t network_stack_id() {
    struct stat status {};
    if (stat("/proc/thread-self/ns/net", &status) != 0) return node_id();
    return stable_hash(boot_id() + std::to_string(status.st_ino));
}

std::uint32_t machine_id() { return static_cast<std::uint32_t>(stable_hash(boot_id())); }

long cpus_of_launcher() {
    const auto affinity_size = [](pid_t process) -> long {
        cpu_set_t cpus;
        return sched_getaffinity(process, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 0;
    };
    const long shared = std::max(affinity_size(0), affinity_size(getppid()));
    return shared != 0 ? shared : sysconf(_SC_NPROCESSORS_ONLN);
}

unsigned device_distance(std::string_view name) {
    static const Distances distances = measure_distances();
    const auto found = distances.find(name);
    return found == distances.end() ? std::numeric_limits<unsigned>::max() : found->second;
}

}  // namespace farside
