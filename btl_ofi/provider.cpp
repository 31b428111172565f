#include "btl_ofi/provider.hpp"

#include <algorithm>
#include <cstring>
#include <new>

namespace farside::btl::ofi {
namespace {

constexpr int every_registration_mode = FI_MR_LOCAL | FI_MR_RAW | FI_MR_VIRT_ADDR |
                                        FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_MMU_NOTIFY |
                                        FI_MR_RMA_EVENT | FI_MR_ENDPOINT;

struct Requirements {
    std::string provider;
    std::uint64_t features = FI_MSG | FI_RMA;
    int registration_modes = every_registration_mode;
};

/// The library's answers, some of which may put utility providers over the one asked for.
Handle<fi_info> ask(const Requirements& needs) {
    const Handle<fi_info> hints(fi_allocinfo());
    if (!hints) throw std::bad_alloc();
    hints->caps = needs.features;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->control_progress = FI_PROGRESS_MANUAL;
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    hints->domain_attr->mr_mode = needs.registration_modes;
    hints->fabric_attr->prov_name = strdup(needs.provider.c_str());
    if (hints->fabric_attr->prov_name == nullptr) throw std::bad_alloc();
    const Provider provider(needs.provider);
    if (provider.kind == Provider::Kind::efa) hints->caps |= FI_REMOTE_COMM;
    if (provider.confirms_by_read()) {
        hints->tx_attr->msg_order = FI_ORDER_RMA_RAW;
    } else {
        hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
    }

    fi_info* list = nullptr;
    const int result = fi_getinfo(api_version(), nullptr, nullptr, 0, hints.get(), &list);
    if (result != -FI_ENODATA) check(result, "fi_getinfo");
    return Handle<fi_info>(list);
}

std::vector<Handle<fi_info>> entries_of(const Handle<fi_info>& list, std::string_view provider) {
    std::vector<Handle<fi_info>> entries;
    for (const fi_info* info = list.get(); info != nullptr; info = info->next) {
        // efa-direct has no emulation, and fails a transfer to a peer that hasn't connected too.
        const char* fabric = info->fabric_attr->name;
        const bool is_direct = fabric != nullptr && std::string_view(fabric) == "efa-direct";
        if (info->fabric_attr->prov_name == provider && !is_direct)
            entries.push_back(copy_of(*info));
    }
    return entries;
}

/// Takes away what the provider granted unasked, since a granted feature would be used.
void narrow(fi_info& info, const Provider& provider, std::uint64_t requested) {
    std::uint64_t unwanted = (FI_MULTI_RECV | FI_ATOMIC) & ~requested;
    // With this, efa starts shm for the node's ranks, and then offers no descriptor to wait on.
    if (provider.kind == Provider::Kind::efa) unwanted |= FI_LOCAL_COMM;
    info.caps &= ~unwanted;
    info.rx_attr->caps &= ~unwanted;
    info.tx_attr->caps &= ~unwanted;
    info.tx_attr->op_flags = 0;  // each post names its own completion level
    if (provider.over_rxm) info.tx_attr->size = std::min(info.tx_attr->size, rxm_most_in_flight);
}

}  // namespace

Provider::Provider(std::string_view name)
    : core(name.substr(0, name.find(';'))), over_rxm(name.ends_with(";ofi_rxm")) {
    if (core == "tcp" || core == "net") kind = Kind::sockets;
    if (core == "verbs") kind = Kind::verbs;
    if (core == "shm") kind = Kind::shared_memory;
    if (core == "cxi") kind = Kind::cxi;
    if (core == "efa") kind = Kind::efa;
    if (core == "opx" || core == "psm2") kind = Kind::omni_path;
}

std::vector<Handle<fi_info>> find_endpoints(std::string_view provider_name) {
    Requirements needs{std::string(provider_name)};
    const Handle<fi_info> list = ask(needs);
    auto entries = entries_of(list, needs.provider);
    if (entries.empty()) {
        needs.provider += ";ofi_rxm";
        entries = entries_of(list, needs.provider);
    }
    if (entries.empty()) return entries;

    const auto improve = [&](std::uint64_t feature, int registration_modes) {
        Requirements better{needs.provider, needs.features | feature, registration_modes};
        auto granted = entries_of(ask(better), better.provider);
        if (granted.empty()) return;
        entries = std::move(granted);
        needs = std::move(better);
    };
    const Provider provider(needs.provider);
    // Given the chance, providers in software choose guessable keys, or skip their checks of them.
    // An adapter needs the modes that it names, though it may answer a request without them.
    // efa names FI_MR_LOCAL only because we offer it, and then keeps no cache of its own.
    if (provider.in_software() && entries.front()->domain_attr->mr_mode != 0) improve(0, 0);
    const bool native_sockets = provider.native_sockets();
    if (native_sockets ? sockets_multi_receive() : !provider.over_rxm || rxm_multi_receive())
        improve(FI_MULTI_RECV, needs.registration_modes);
    // Native sockets have no atomics, whatever they claim.
    if (!native_sockets) improve(FI_ATOMIC, needs.registration_modes);

    for (const Handle<fi_info>& entry : entries) narrow(*entry, provider, needs.features);
    return entries;
}

}  // namespace farside::btl::ofi
