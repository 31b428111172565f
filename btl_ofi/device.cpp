#include "btl_ofi/device.hpp"

#include "btl_ofi/capabilities.hpp"
#include "btl_ofi/context.hpp"

namespace farside::btl::ofi {

Device::Device(const fi_info& description, std::string_view hardware_name)
    : info(copy_of(description)), provider(info->fabric_attr->prov_name) {
    hardware = hardware_name;
    name = hardware.empty() ? provider.core : concat(provider.core, "/", hardware);
    capabilities = capabilities_of(*info);
}

Ref<btl::Context> Device::open(const ContextConfig& config) {
    try {
        const SetupScope scope(query.ranks);
        return make<Context>(*this, config);
    } catch (const Error& error) {
        fail(error.status(), "can't open ", name.c_str(), ": ", error.what());
    }
}

}  // namespace farside::btl::ofi
