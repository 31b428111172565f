#pragma once

// A node's sysfs and device files, as the kernel's drivers lay them out.

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>

#include "opal/system.hpp"
#include "opal/text.hpp"

namespace farside::test {

/// While it lives, Farside takes it for the node that it runs on. It has four NUMA nodes on two
/// sockets, and this process runs on the first.
class MockNode {
public:
    MockNode() {
        std::string name = std::filesystem::temp_directory_path() / "farside-node-XXXXXX";
        root_ = mkdtemp(name.data());
        variable_.emplace("FARSIDE_SYSTEM_ROOT", root_.c_str());
        write("sys/devices/system/node/online", "0-3");
        for (int node = 0;
             const char* distances : {"10 12 32 32", "12 10 32 32", "32 32 10 12", "32 32 12 10"})
            write(concat("sys/devices/system/node/node", node++, "/distance"), distances);
        run_on(0);
    }
    MockNode(const MockNode&) = delete;
    MockNode& operator=(const MockNode&) = delete;
    ~MockNode() { std::filesystem::remove_all(root_); }

    /// Gives `numa_node` every core that this process could really be on.
    void run_on(int numa_node) const {
        for (int node = 0; node < 4; ++node) {
            write(concat("sys/devices/system/node/node", node, "/cpulist"),
                  node == numa_node ? "0-511,512-1023" : concat(2000 + node));
        }
    }

    void add_infiniband(const std::string& name, int numa_node, int gigabits = 200) {
        add_verbs(name, "mlx5_core", "1: CA", "InfiniBand", gigabits, numa_node);
    }
    void add_roce(const std::string& name, int numa_node) {
        add_verbs(name, "mlx5_core", "1: CA", "Ethernet", 25, numa_node);
    }
    void add_omni_path(const std::string& name, int numa_node) {
        add_verbs(name, "hfi1", "1: CA", "InfiniBand", 100, numa_node);
    }
    void add_efa(const std::string& name, int numa_node) {
        add_verbs(name, "efa", "7: unspecified", "Unknown", 100, numa_node);
    }
    void add_iwarp(const std::string& name) {
        add_verbs(name, "cxgb4", "4: RNIC", "Ethernet", 25, 0);
    }
    void add_slingshot(int number, int numa_node) const {
        const std::string folder = concat("sys/class/cxi/cxi", number, "/device/");
        write(folder + "numa_node", concat(numa_node));
        write(concat(folder, "net/hsn", number, "/operstate"), "up");
        write(concat("dev/cxi", number), "");
    }

    void write(const std::string& path, std::string_view text) const {
        std::filesystem::create_directories((root_ / path).parent_path());
        std::ofstream(root_ / path) << text << '\n';
    }
    void remove(const std::string& path) const { std::filesystem::remove(root_ / path); }

private:
    void add_verbs(const std::string& name, const char* driver, const char* node_type,
                   const char* link_layer, int gigabits, int numa_node) {
        const std::string folder = concat("sys/class/infiniband/", name, "/");
        write(folder + "node_type", node_type);
        write(folder + "device/numa_node", concat(numa_node));
        std::filesystem::create_symlink(concat("../../../bus/pci/drivers/", driver),
                                        root_ / folder / "device/driver");
        write(folder + "ports/1/state", "4: ACTIVE");
        write(folder + "ports/1/link_layer", link_layer);
        write(folder + "ports/1/rate", concat(gigabits, " Gb/sec (4X HDR)"));
        const std::string file = concat("uverbs", verbs_devices_++);
        write(concat("sys/class/infiniband_verbs/", file, "/ibdev"), name);
        write("dev/infiniband/" + file, "");
    }

    std::filesystem::path root_;
    std::optional<TemporaryVariable> variable_;
    int verbs_devices_ = 0;
};

}  // namespace farside::test
