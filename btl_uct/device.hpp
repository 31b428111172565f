#pragma once

#include "btl_uct/transport.hpp"
#include "mca/btl.hpp"

namespace farside::btl::uct {

/// A transport on a device, known to work.
class Device final : public btl::Device {
    OBJ_CLASS(Device, btl::Device);

public:
    /// Opens the resource once, to learn its capabilities. Throws if it can't.
    explicit Device(Resource resource);

    Ref<btl::Context> open(const ContextConfig& config) override;

    [[nodiscard]] const Resource& resource() const noexcept { return resource_; }
    /// For tcp: whether the default route goes through it.
    [[nodiscard]] bool is_default_route() const noexcept { return default_route_; }

private:
    Resource resource_;
    bool default_route_ = false;
};

}  // namespace farside::btl::uct
