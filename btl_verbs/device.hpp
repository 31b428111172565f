#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>

#include "btl_verbs/library.hpp"
#include "btl_verbs/wire.hpp"

namespace farside::btl::verbs {

/// The parameters, as read by one discovery.
struct Settings {
    static Settings read(std::size_t ranks);

    /// The longest payload in a size class.
    [[nodiscard]] std::size_t capacity(std::size_t size_class) const noexcept {
        if (size_class == small_class) return small_frame - frame_overhead;
        return size_class + 1 < size_classes ? 4096 : max_message;
    }
    /// The smallest class for a payload of at most `max_message` bytes.
    [[nodiscard]] std::size_t class_of(std::size_t size) const noexcept {
        std::size_t size_class = small_class;
        while (size > capacity(size_class)) ++size_class;
        return size_class;
    }

    std::optional<std::uint8_t> gid_index;
    std::optional<std::uint16_t> partition;
    std::size_t ranks = 0;               ///< in the job
    std::optional<bool> one_queue_pair;  ///< unset if the adapter's limits decide
    std::uint8_t service_level = 0;
    std::uint8_t traffic_class = 0;
    std::uint8_t ack_timeout = 0;
    Credits window{};  ///< what each peer may send ahead
    std::uint32_t max_message = 0;
    std::uint32_t max_inline = 0;
    std::size_t buffered_peers = 0;
    std::size_t send_buffers = 0;
    std::size_t eager_peers = 0;
    std::size_t eager_threshold = 0;
    std::chrono::seconds connect_timeout{};
};

/// One active port of an adapter.
class Device final : public btl::Device {
    OBJ_CLASS(Device, btl::Device);

public:
    /// Throws, with the reason, if the port can't be used.
    Device(std::shared_ptr<ibv_context> adapter, const ibv_device_attr& limits, std::uint8_t port,
           const Settings& settings);

    Ref<btl::Context> open(const ContextConfig& config) override;

    [[nodiscard]] ibv_context& adapter() const noexcept { return *adapter_; }
    [[nodiscard]] const ibv_device_attr& limits() const noexcept { return limits_; }
    [[nodiscard]] const Settings& settings() const noexcept { return settings_; }
    [[nodiscard]] std::uint8_t port() const noexcept { return port_; }
    [[nodiscard]] std::uint16_t partition_index() const noexcept { return partition_index_; }
    /// The part of an address that all contexts of this device share.
    [[nodiscard]] const Address& address() const noexcept { return address_; }

    [[nodiscard]] bool reaches(const Address& peer) const noexcept;
    [[nodiscard]] ibv_ah_attr route_to(const Address& peer) const noexcept;
    /// The access flags that let a peer do all that the adapter can.
    [[nodiscard]] unsigned remote_access() const noexcept;

private:
    std::shared_ptr<ibv_context> adapter_;
    ibv_device_attr limits_;
    Settings settings_;
    Address address_;
    std::uint8_t port_;
    std::uint8_t gid_index_ = 0;
    std::uint16_t partition_index_ = 0;
    bool routes_by_gid_ = false;
};

}  // namespace farside::btl::verbs
