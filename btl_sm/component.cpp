#include <algorithm>

#include "btl_sm/context.hpp"
#include "btl_sm/memory/arena.hpp"
#include "btl_sm/parameters.hpp"
#include "opal/log.hpp"

namespace farside::btl::sm {
namespace {

/// A copy is made during the call that asks for it, so this bounds the length of a call.
constexpr std::size_t max_transfer = 16U << 20U;

/// A system call pays once the ring would take longer, and its cost varies fourfold by machine.
/// This is a first guess, whose bounds keep a disturbed measurement from doing harm.
std::size_t break_even_size(std::chrono::nanoseconds call) {
    constexpr std::size_t ring_bytes_per_nanosecond = 6;
    constexpr std::size_t kib = 1024;
    const std::size_t size = static_cast<std::size_t>(call.count()) * ring_bytes_per_nanosecond;
    return std::clamp<std::size_t>(size / kib, 4, 16) * kib;
}

/// The size from which a single copy is to be used, if it is on offer.
std::optional<std::size_t> single_copy_threshold() {
    if (!parameters::single_copy.get()) return std::nullopt;
    const auto call = time_to_attach();
    if (!call) {
        explain(Topic::btl,
                "sm: cross-memory attach is forbidden here, so large data is copied twice");
        return std::nullopt;
    }
    const std::size_t chosen = parameters::rdma_threshold.get();
    return chosen != 0 ? chosen : break_even_size(*call);
}

class MemoryDevice final : public Device {
    OBJ_CLASS(MemoryDevice, Device);

public:
    MemoryDevice() : limits_{parameters::max_fragments.get(), parameters::assist_threshold.get()} {
        name = "sm";
        capabilities.max_message = parameters::max_message.get();
        capabilities.node_local = true;
        if (const auto threshold = single_copy_threshold()) {
            capabilities.put = capabilities.get = Rdma::software;
            capabilities.max_transfer = max_transfer;
            capabilities.rdma_threshold = *threshold;
            capabilities.threshold_varies = parameters::rdma_threshold.get() == 0;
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
