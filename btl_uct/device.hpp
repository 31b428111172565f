#pragma once

#include <optional>

#include "btl_uct/transport.hpp"
#include "mca/btl.hpp"
#include "mca/interfaces.hpp"

namespace farside::btl::uct {

/// A transport on a device, known to work.
class Device final : public btl::Device {
    OBJ_CLASS(Device, btl::Device);

public:
    /// Opens the resource once, to learn its capabilities. Throws if it can't.
    Device(Resource resource, const Query& query);

    Ref<btl::Context> open(const ContextConfig& config) override;

    [[nodiscard]] const Resource& resource() const noexcept { return resource_; }
    /// Where its contexts' out-of-band sockets go.
    [[nodiscard]] std::optional<Network> out_of_band_host() const;
    /// For tcp: whether the default route goes through it.
    [[nodiscard]] bool is_default_route() const noexcept { return default_route_; }

private:
    Resource resource_;
    bool single_node_;
    bool default_route_ = false;
};

}  // namespace farside::btl::uct
