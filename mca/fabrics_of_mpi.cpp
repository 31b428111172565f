// Which adapters the settings of UCX, libfabric and the MPIs leave to the MPI.

#include <algorithm>
#include <array>
#include <optional>

#include "mca/fabrics.hpp"
#include "mca/parameter.hpp"
#include "opal/system.hpp"
#include "opal/text.hpp"

namespace farside::mca {
namespace {

using Spellings = std::vector<std::string>;

/// Whether `setting`, a list that a leading ^ turns into exclusions, allows a thing with one of
/// these spellings. No setting allows everything.
bool setting_allows(const std::optional<std::string>& setting, const Spellings& spellings) {
    const std::string text = lower_case(trim(setting.value_or("")));
    const bool excludes = text.starts_with('^');
    const std::vector<std::string> entries = parse_list(text.substr(excludes ? 1 : 0));
    const auto is_it = [&](std::string_view entry) {
        // libfabric names utility providers after a semicolon, and UCX escapes an alias.
        entry = entry.substr(0, entry.find(';')).substr(entry.starts_with('\\') ? 1 : 0);
        return entry == "all" || std::ranges::any_of(spellings, [&](const std::string& spelling) {
                   return entry == lower_case(spelling);
               });
    };
    return entries.empty() || std::ranges::any_of(entries, is_it) != excludes;
}

bool allows_any(const std::optional<std::string>& setting, const Spellings& things) {
    return std::ranges::any_of(
        things, [&](const std::string& thing) { return setting_allows(setting, {thing}); });
}

bool ucx_may_use(const Adapter& adapter) {
    const Spellings device{adapter.name, concat(adapter.name, ":", adapter.port)};
    constexpr std::array transports{"rc_verbs", "rc_mlx5", "dc_mlx5", "ud_verbs", "ud_mlx5"};
    return setting_allows(environment("UCX_NET_DEVICES"), device) &&
           std::ranges::any_of(transports, ucx_allows_transport);
}

/// The libfabric providers that can drive a fabric.
Spellings providers_for(Fabric fabric) {
    switch (fabric) {
        case Fabric::omni_path: return {"opx", "psm2", "psm3", "verbs"};
        case Fabric::slingshot: return {"cxi", "lnx"};
        case Fabric::efa: return {"efa"};
        default: return {"verbs", "psm3", "mlx", "ucx"};
    }
}

bool libfabric_may_use(const Adapter& adapter) {
    Spellings providers = providers_for(adapter.fabric);
    for (const std::optional<std::string>& setting :
         {environment("FI_PROVIDER"), environment("I_MPI_OFI_PROVIDER"),
          environment("MPIR_CVAR_OFI_USE_PROVIDER"), user_setting("mtl_ofi_provider_include"),
          user_setting("opal_common_ofi_provider_include")}) {
        std::erase_if(providers,
                      [&](const auto& name) { return !setting_allows(setting, {name}); });
    }
    const char* devices = adapter.fabric == Fabric::slingshot ? "FI_CXI_DEVICE_NAME"
                          : adapter.fabric == Fabric::efa     ? "FI_EFA_IFACE"
                                                              : nullptr;
    return !providers.empty() && (!devices || setting_allows(environment(devices), {adapter.name}));
}

/// Whether the MPI has been told to use no fabric of any kind.
bool mpi_keeps_off_fabrics() {
    const std::string intel = lower_case(environment("I_MPI_FABRICS").value_or(""));
    return intel == "shm" || intel.ends_with("tcp") ||
           (!allows_any(user_setting("pml"), {"ucx", "cm"}) &&
            !allows_any(user_setting("btl"), {"openib", "uct", "ofi"}));
}

}  // namespace

bool ucx_allows_transport(std::string_view name) {
    const std::string_view kind = name.substr(0, name.find('_'));
    return setting_allows(environment("UCX_TLS"),
                          {std::string(name), std::string(kind), "ib",
                           concat(kind, name.ends_with("_mlx5") ? "_x" : "_v")});
}

std::vector<Adapter> mpi_adapters(const std::string& root) {
    if (mpi_keeps_off_fabrics()) return {};
    std::vector<Adapter> adapters = active_adapters(root);
    std::erase_if(adapters, [](const Adapter& adapter) {
        const bool ucx_drives_it =
            adapter.fabric == Fabric::infiniband || adapter.fabric == Fabric::roce;
        return adapter.fabric == Fabric::other || !libfabric_may_use(adapter) ||
               (ucx_drives_it && !ucx_may_use(adapter));
    });
    return adapters;
}

}  // namespace farside::mca
