#pragma once

#include <utility>
#include <vector>

#include "mca/btl.hpp"

namespace farside::test {

/// Offers every rank the same devices, found beforehand. So ranks that play different nodes still
/// listen on loopback only.
class Network final : public btl::Component {
public:
    explicit Network(const std::vector<Ref<btl::Device>>& devices) {
        for (const auto& device : devices) devices_.emplace_back(make<Tap>(device));
    }
    explicit Network(btl::Component& component) : Network(component.discover({})) {}

    [[nodiscard]] int priority() const override { return 0; }
    [[nodiscard]] mca::Parameters parameters() const override { return {}; }
    std::vector<Ref<btl::Device>> discover(const btl::Query& /*query*/) override {
        return devices_;
    }

    /// The name under which the calling rank last opened a context.
    static inline thread_local std::uint64_t my_name = 0;

private:
    class Tap final : public btl::Device {
    public:
        explicit Tap(Ref<Device> real) : real_(std::move(real)) {
            name = real_->name;
            hardware = real_->hardware;
            capabilities = real_->capabilities;
        }

        Ref<btl::Context> open(const btl::ContextConfig& config) override {
            my_name = config.name;
            return real_->open(config);
        }

    private:
        Ref<Device> real_;
    };

    std::vector<Ref<btl::Device>> devices_;
};

}  // namespace farside::test
