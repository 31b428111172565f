#include "btl_sm/arena.hpp"
#include "btl_sm/context.hpp"
#include "btl_sm/parameters.hpp"
#include "opal/log.hpp"

namespace farside::btl::sm {
namespace {

/// A copy is made during the call that asks for it, so this bounds the length of a call.
constexpr std::size_t max_transfer = 16U << 20U;

bool offers_single_copy() {
    if (!parameters::single_copy.get()) return false;
    if (can_attach_to_processes()) return true;
    explain(Topic::btl, "sm: cross-memory attach is forbidden here, so large data is copied twice");
    return false;
}

class MemoryDevice final : public Device {
    OBJ_CLASS(MemoryDevice, Device);

public:
    MemoryDevice() : limits_{parameters::max_fragments.get(), parameters::assist_threshold.get()} {
        name = "sm";
        capabilities.max_message = parameters::max_message.get();
        capabilities.node_local = true;
        if (offers_single_copy()) {
            capabilities.put = capabilities.get = Rdma::software;
            capabilities.max_transfer = max_transfer;
            capabilities.rdma_threshold = parameters::rdma_threshold.get();
            capabilities.registers_memory = true;
        }
    }

    Ref<btl::Context> open(const ContextConfig& config) override {
        return make<Context>(*this, limits_, config);
    }

private:
    Limits limits_;
};

class Component final : public btl::Component {
public:
    [[nodiscard]] int priority() const override { return 100; }
    [[nodiscard]] mca::Parameters parameters() const override { return parameters::all; }

    std::vector<Ref<Device>> discover(const Query& /*query*/) override {
        return {make<MemoryDevice>()};
    }
    [[nodiscard]] std::string advice(const Query& /*query*/) const override {
        return "shared memory reaches only ranks of the same node and network namespace";
    }
    SharedMemory* shared_memory() override { return &Arena::instance(); }
};

}  // namespace
}  // namespace farside::btl::sm

FARSIDE_COMPONENT(btl, sm, farside::btl::sm::Component)
