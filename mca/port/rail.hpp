#pragma once

#include <cstdint>

#include "mca/port/local_regions.hpp"
#include "mca/port/port.hpp"
#include "mca/port/registration_cache.hpp"

namespace farside::btl {

/// Registered memory that stands in for a caller's own, on a device that needs local regions.
class BounceBuffer final : public FreeListItem {
    OBJ_CLASS(BounceBuffer, FreeListItem);

public:
    static constexpr std::size_t small = std::size_t{16} * 1024;
    /// Enough that the copy of one piece overlaps with others on the wire.
    static constexpr std::size_t large = std::size_t{128} * 1024;
    static constexpr std::size_t large_per_peer = 16;
    static constexpr std::size_t most_small = 1024;

    explicit BounceBuffer(const Payload& payload)
        : data(payload.data),
          capacity(payload.size),
          region(static_cast<const Region*>(payload.registration)) {}

    std::byte* const data;
    const std::size_t capacity;
    const Region* const region;
};

/// A port's context on one device.
class Rail final : Receiver, PayloadSource {
public:
    Rail(Ref<Device> device, std::uint64_t name, Port& port, PortListener& listener);
    Rail(const Rail&) = delete;
    Rail& operator=(const Rail&) = delete;
    ~Rail() { local_regions->drop_owned(); }

    [[nodiscard]] const std::string& name() const noexcept { return device_->name; }
    [[nodiscard]] const Capabilities& capabilities() const noexcept {
        return device_->capabilities;
    }
    [[nodiscard]] Context& context() const noexcept { return *context_; }
    [[nodiscard]] RegistrationCache& cache() noexcept { return cache_; }
    /// How the first of these bytes, which one transfer needs, are to go.
    [[nodiscard]] LocalExtent find_local(std::byte* start, std::size_t size);
    /// As FreeList::get(). It is a large one if that is wanted and can be had. Half of the small
    /// ones are kept for peers that have none, so that a few stalled peers hold up nobody else.
    [[nodiscard]] BounceBuffer* take_bounce_buffer(bool large, bool peer_has_none);
    void give_back(BounceBuffer& buffer) noexcept {
        (buffer.capacity == BounceBuffer::large ? large_buffers_ : small_buffers_).put(buffer);
    }

    /// Shared with exposures, which may outlive the port.
    const std::shared_ptr<LocalRegions> local_regions = std::make_shared<LocalRegions>();
    unsigned tier = 0;           ///< as RankedDevice's
    bool leads_nowhere = false;  ///< it didn't reach the last peer that it was tried for
    bool warned_of_dead_end = false;
    std::uint8_t roles = 0;
    std::uint64_t bytes_carried = 0;
    std::uint64_t bytes_copied = 0;

private:
    void on_message(std::uint64_t source, std::uint8_t tag, ByteView payload) noexcept override;
    void on_failure(Endpoint& peer, const Failure& failure) noexcept override;
    Chunk acquire(std::size_t size) override;
    void release(const Chunk& chunk) noexcept override;

    PortListener& listener_;
    Port& port_;
    Ref<Device> device_;
    Ref<Context> context_;
    RegistrationCache cache_;
    FreeList<BounceBuffer> small_buffers_;
    FreeList<BounceBuffer> large_buffers_;
    bool large_buffers_refused_ = false;
};

}  // namespace farside::btl
