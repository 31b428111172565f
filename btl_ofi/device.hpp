#pragma once

#include <cstddef>
#include <vector>

#include "btl_ofi/library.hpp"
#include "btl_ofi/provider.hpp"
#include "mca/interfaces.hpp"

namespace farside::btl::ofi {

/// One provider on one interface or adapter. It is only a description: contexts share nothing.
class Device final : public btl::Device {
    OBJ_CLASS(Device, btl::Device);

public:
    /// Needs a SetupScope.
    Device(const fi_info& description, std::string_view hardware_name);

    Ref<btl::Context> open(const ContextConfig& config) override;

    Handle<fi_info> info;
    Provider provider;
    std::vector<Network> networks;  ///< of all the devices found with it; empty without IP
    std::size_t network_index = 0;  ///< its own
    Query query;
};

}  // namespace farside::btl::ofi
