#include "btl_ofi/provider.hpp"

#include <algorithm>
#include <cstring>
#include <new>

#include "btl_ofi/parameters.hpp"
#include "mca/envelope.hpp"

namespace farside::btl::ofi {
namespace {

constexpr std::size_t kib = 1024;

constexpr int every_registration_mode = FI_MR_LOCAL | FI_MR_RAW | FI_MR_VIRT_ADDR |
                                        FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_MMU_NOTIFY |
                                        FI_MR_RMA_EVENT | FI_MR_ENDPOINT;

struct Request {
    std::string provider;
    std::uint64_t features = FI_MSG | FI_RMA;
    int registration_modes = every_registration_mode;
};

/// The library's answers, some of which may put utility providers over the one asked for.
Handle<fi_info> ask(const Request& request) {
    const Handle<fi_info> hints(fi_allocinfo());
    if (!hints) throw std::bad_alloc();
    hints->caps = request.features;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->control_progress = FI_PROGRESS_MANUAL;
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    hints->domain_attr->mr_mode = request.registration_modes;
    hints->fabric_attr->prov_name = strdup(request.provider.c_str());
    if (hints->fabric_attr->prov_name == nullptr) throw std::bad_alloc();
    if (Provider(request.provider).kind == Provider::Kind::verbs) {
        hints->tx_attr->msg_order = FI_ORDER_RMA_RAW;  // a read confirms each write
    } else {
        hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
    }

    fi_info* list = nullptr;
    const int result = fi_getinfo(api_version, nullptr, nullptr, 0, hints.get(), &list);
    if (result != -FI_ENODATA) check(result, "fi_getinfo");
    return Handle<fi_info>(list);
}

std::vector<Handle<fi_info>> entries_of(const Handle<fi_info>& list, std::string_view provider) {
    std::vector<Handle<fi_info>> entries;
    for (const fi_info* info = list.get(); info != nullptr; info = info->next) {
        if (info->fabric_attr->prov_name != provider) continue;
        entries.push_back(copy_of(*info));
        entries.back()->tx_attr->op_flags = 0;  // each post names its own completion level
    }
    return entries;
}

bool has_word_atomics(fi_info& info) {
    if ((info.caps & FI_ATOMIC) == 0) return false;
    const auto fabric = open_handle<fid_fabric>(
        "fi_fabric", [&](auto out) { return fi_fabric(info.fabric_attr, out, nullptr); });
    const auto domain = open_handle<fid_domain>(
        "fi_domain", [&](auto out) { return fi_domain(fabric.get(), &info, out, nullptr); });
    fi_atomic_attr limits{};
    return fi_query_atomic(domain.get(), FI_UINT64, FI_SUM, &limits, FI_FETCH_ATOMIC) == 0 &&
           fi_query_atomic(domain.get(), FI_UINT64, FI_CSWAP, &limits, FI_COMPARE_ATOMIC) == 0;
}

}  // namespace

Provider::Provider(std::string_view name)
    : core(name.substr(0, name.find(';'))), over_rxm(name.ends_with(";ofi_rxm")) {
    if (core == "tcp" || core == "net") kind = Kind::sockets;
    if (core == "verbs") kind = Kind::verbs;
    if (core == "shm") kind = Kind::shared_memory;
}

std::vector<Handle<fi_info>> find_endpoints(std::string_view provider_name) {
    Request request{std::string(provider_name)};
    const Handle<fi_info> list = ask(request);
    auto entries = entries_of(list, request.provider);
    if (entries.empty()) {
        request.provider += ";ofi_rxm";
        entries = entries_of(list, request.provider);
    }
    if (entries.empty()) return entries;

    const auto improve = [&](std::uint64_t feature, int registration_modes) {
        Request wish{request.provider, request.features | feature, registration_modes};
        auto granted = entries_of(ask(wish), wish.provider);
        if (granted.empty()) return;
        entries = std::move(granted);
        request = std::move(wish);
    };
    const Provider provider(request.provider);
    // Given the chance, providers in software choose guessable keys, or skip their checks of them.
    // An adapter needs the modes that it names, though it may answer a request without them.
    const bool in_software =
        provider.kind == Provider::Kind::sockets || provider.kind == Provider::Kind::shared_memory;
    if (in_software && entries.front()->domain_attr->mr_mode != 0) improve(0, 0);
    const bool native_sockets = provider.native_sockets();
    if (native_sockets ? sockets_multi_receive() : !provider.over_rxm || rxm_multi_receive())
        improve(FI_MULTI_RECV, request.registration_modes);
    // Native sockets have no atomics, whatever they claim.
    if (!native_sockets) improve(FI_ATOMIC, request.registration_modes);

    // Providers also grant what they weren't asked for, and a granted feature would be used.
    const std::uint64_t unwanted = (FI_MULTI_RECV | FI_ATOMIC) & ~request.features;
    for (const Handle<fi_info>& entry : entries) {
        entry->caps &= ~unwanted;
        entry->rx_attr->caps &= ~unwanted;
        entry->tx_attr->caps &= ~unwanted;
    }
    return entries;
}

Capabilities capabilities_of(fi_info& info) {
    const Provider provider(info.fabric_attr->prov_name);
    const auto chosen = [](const mca::Number& parameter, std::size_t suitable) {
        const std::size_t value = parameter.get();
        return value != 0 ? value : suitable;
    };
    // More than fits a bounce buffer would cost ofi_rxm a rendezvous.
    const std::size_t one_send = provider.over_rxm ? 8 * kib : 64 * kib;
    const std::size_t longest = std::min(info.ep_attr->max_msg_size, kib * kib * kib);

    Capabilities capabilities;
    capabilities.max_message =
        std::min(std::max(chosen(parameters::max_message, one_send), 4 * kib),
                 longest - sizeof(Envelope)) /
        8 * 8;
    capabilities.put = provider.kind == Provider::Kind::verbs ? Rdma::hardware : Rdma::software;
    capabilities.get = capabilities.put;
    capabilities.atomics = has_word_atomics(info) ? Rdma::software : Rdma::none;
    capabilities.max_transfer = longest;
    capabilities.rdma_threshold = chosen(parameters::rdma_threshold, one_send);
    capabilities.registers_memory = true;
    capabilities.needs_local_region = (info.domain_attr->mr_mode & FI_MR_LOCAL) != 0;
    capabilities.node_local = provider.kind == Provider::Kind::shared_memory;
    return capabilities;
}

}  // namespace farside::btl::ofi
