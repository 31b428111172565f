#pragma once

#include <cstdint>
#include <memory>

#include "btl_verbs/library.hpp"
#include "btl_verbs/settings.hpp"

namespace farside::btl::verbs {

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
    /// The most reliable queue pairs that one context may have.
    [[nodiscard]] std::size_t max_queue_pairs() const noexcept { return max_queue_pairs_; }
    /// The part of an address that all contexts of this device share.
    [[nodiscard]] const Address& address() const noexcept { return address_; }

    [[nodiscard]] bool is_active() const noexcept;
    [[nodiscard]] bool reaches(const Address& peer) const noexcept;
    [[nodiscard]] ibv_ah_attr route_to(const Address& peer) const noexcept;
    /// The access flags that let a peer do all that the adapter can.
    [[nodiscard]] unsigned remote_access() const noexcept;

private:
    std::shared_ptr<ibv_context> adapter_;
    ibv_device_attr limits_;
    Settings settings_;
    Address address_;
    std::size_t max_queue_pairs_ = 0;
    std::uint8_t port_;
    std::uint8_t traffic_class_ = 0;
    std::uint8_t gid_index_ = 0;
    std::uint16_t partition_index_ = 0;
    bool routes_by_gid_ = false;
};

}  // namespace farside::btl::verbs
