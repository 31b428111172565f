// The plugin's entry point: a device for each interface that the user's rules allow.

#include <fstream>

#include "btl_tcp/context.hpp"

namespace farside::btl::tcp {
namespace {

/// 0 for one that doesn't say, as virtual ones may not.
std::uint32_t speed_of(const std::string& interface) {
    int speed = 0;
    std::ifstream(concat("/sys/class/net/", interface, "/speed")) >> speed;
    return std::max(speed, 0);
}

class Device final : public btl::Device {
    OBJ_CLASS(Device, btl::Device);

public:
    Device(const std::string& interface, Address address) : address_(std::move(address)) {
        name = concat("tcp/", interface);
        hardware = interface;
        capabilities = {.max_message = max_message,
                        .put = Rdma::software,
                        .get = Rdma::software,
                        .max_transfer = max_transfer,
                        // Below this, a burst gains more by sharing writes than by saving copies.
                        .rdma_threshold = 32U << 10U,
                        .registers_memory = true,
                        .speed = address_.networks.size() > 1 ? speed_of(interface) : 0};
    }

    Ref<btl::Context> open(const ContextConfig& config) override {
        return make<Context>(address_, config);
    }

private:
    Address address_;
};

class Component final : public btl::Component {
public:
    [[nodiscard]] int priority() const override { return 10; }
    [[nodiscard]] mca::Parameters parameters() const override { return {}; }

    std::vector<Ref<btl::Device>> discover(const Query& query) override {
        const std::vector<Interface> interfaces =
            choose_interfaces(system_interfaces(), users_interface_rules(query.single_node));
        Address address;
        for (const Interface& interface : interfaces) address.networks.push_back(interface.network);
        std::vector<Ref<btl::Device>> devices;
        for (const Interface& interface : interfaces) {
            address.identity.network_index = static_cast<std::uint16_t>(devices.size());
            devices.emplace_back(make<Device>(interface.name, address));
        }
        return devices;
    }

    [[nodiscard]] std::string advice(const Query& /*query*/) const override {
        return "Across nodes, both need an interface other than loopback, of one IP version: see "
               "btl_tcp_if_include and btl_tcp_if_exclude.";
    }
};

}  // namespace
}  // namespace farside::btl::tcp

FARSIDE_COMPONENT(btl, tcp, farside::btl::tcp::Component)
