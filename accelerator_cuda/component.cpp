#include <map>

#include "accelerator_cuda/device.hpp"

namespace farside::accelerator::cuda {
namespace {

/// The driver, and the contexts in which memory has been met.
class Devices {
public:
    Location locate(const void* address) {
        Context context = nullptr;
        MemoryType type = MemoryType::none;
        unsigned is_managed = 0;
        int ordinal = 0;
        const std::byte* start = nullptr;
        std::size_t size = 0;
        std::array names{Attribute::context,        Attribute::memory_type, Attribute::is_managed,
                         Attribute::device_ordinal, Attribute::range_start, Attribute::range_size};
        std::array<void*, names.size()> values{&context, &type,  &is_managed,
                                               &ordinal, &start, &size};
        // A driver that hasn't been initialised, or has no GPU, has no memory either.
        if (driver_.get_attributes(names.size(), names.data(), values.data(), address) !=
            Result::success)
            return {};
        if (is_managed != 0) return {.is_managed = true};
        if (type != MemoryType::device) return {};
        return {.device = &device_of(context, ordinal), .end = start + size};
    }

private:
    Device& device_of(Context context, int ordinal) {
        const std::lock_guard guard(mutex_);
        if (!context) context = primary_context(ordinal);
        // A context that the program has reset keeps its address, but none of its streams.
        std::uint64_t id = 0;
        if (driver_.get_context_id) driver_.get_context_id(context, &id);
        return devices_.try_emplace({context, id}, driver_, context).first->second;
    }

    /// For memory from a pool, or that the program has mapped itself, which has no context.
    Context primary_context(int ordinal) {
        Context& context = primary_contexts_[ordinal];
        if (int device = 0; !context) {
            driver_.check(driver_.get_device(&device, ordinal), "find the memory's device");
            driver_.check(driver_.retain_primary_context(&context, device),
                          "retain the device's primary context");
        }
        return context;
    }

    const Driver driver_;
    std::mutex mutex_;
    std::map<std::pair<Context, std::uint64_t>, ContextDevice> devices_;
    std::map<int, Context> primary_contexts_;
};

class CudaComponent final : public Component {
public:
    [[nodiscard]] int priority() const override { return 1; }
    [[nodiscard]] mca::Parameters parameters() const override { return {}; }

    void bind_driver() override { devices(); }
    Location locate(const void* address) override { return devices().locate(address); }

private:
    static Devices& devices() {
        static Devices& all = *new Devices;  // outlives exit handlers, and the driver's own
        return all;
    }
};

}  // namespace
}  // namespace farside::accelerator::cuda

FARSIDE_COMPONENT(accelerator, cuda, farside::accelerator::cuda::CudaComponent)
