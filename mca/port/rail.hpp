#pragma once

#include <cstdint>

#include "mca/port/port.hpp"

namespace farside::btl {

/// Registered memory that stands in for a caller's own, on a device that needs local regions.
class BounceBuffer final : public FreeListItem {
    OBJ_CLASS(BounceBuffer, FreeListItem);

public:
    /// Up to about this size, a copy is cheaper than registering and deregistering.
    static constexpr std::size_t capacity = std::size_t{16} * 1024;

    explicit BounceBuffer(const Payload& payload)
        : data(payload.data), region(static_cast<const Region*>(payload.registration)) {}

    std::byte* const data;
    const Region* const region;
};

/// A port's context on one device.
class Rail final : Receiver, PayloadSource {
public:
    Rail(Ref<Device> device, std::uint64_t name, Port& port, PortListener& listener);

    [[nodiscard]] const std::string& name() const noexcept { return device_->name; }
    [[nodiscard]] const Capabilities& capabilities() const noexcept {
        return device_->capabilities;
    }
    [[nodiscard]] Context& context() const noexcept { return *context_; }
    [[nodiscard]] FreeList<BounceBuffer>& bounce_buffers() noexcept { return bounce_buffers_; }

    std::uint8_t roles = 0;
    std::uint64_t bytes_carried = 0;

private:
    void on_message(std::uint64_t source, std::uint8_t tag, ByteView payload) noexcept override;
    void on_failure(Endpoint& peer, const Failure& failure) noexcept override;
    Chunk acquire(std::size_t size) override;
    void release(const Chunk& chunk) noexcept override;

    PortListener& listener_;
    Port& port_;
    Ref<Device> device_;
    Ref<Context> context_;
    FreeList<BounceBuffer> bounce_buffers_;
};

}  // namespace farside::btl
