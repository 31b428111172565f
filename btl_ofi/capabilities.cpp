#include "btl_ofi/capabilities.hpp"

#include <algorithm>

#include "btl_ofi/parameters.hpp"
#include "btl_ofi/provider.hpp"
#include "mca/envelope.hpp"

namespace farside::btl::ofi {
namespace {

constexpr std::size_t kib = 1024;
/// About what cxi sends within its command, and so without a read of memory.
constexpr std::size_t hardware_rdma_threshold = 256;

bool has_word_atomics(fid_domain* domain) {
    fi_atomic_attr limits{};
    return fi_query_atomic(domain, FI_UINT64, FI_SUM, &limits, FI_FETCH_ATOMIC) == 0 &&
           fi_query_atomic(domain, FI_UINT64, FI_CSWAP, &limits, FI_COMPARE_ATOMIC) == 0;
}

/// A library that doesn't know the question is taken to emulate.
Rdma ask_efa(fid_ep* endpoint, EfaEmulates operation) {
    bool emulated = true;
    std::size_t size = sizeof emulated;
    const int result =
        fi_getopt(&endpoint->fid, FI_OPT_ENDPOINT, static_cast<int>(operation), &emulated, &size);
    return result == 0 && !emulated ? Rdma::hardware : Rdma::software;
}

/// Fills in `put`, `get` and `atomics`.
void find_rdma(fi_info& info, const Provider& provider, Capabilities& can) {
    using enum Provider::Kind;
    can.put = can.get =
        provider.kind == verbs || provider.kind == cxi ? Rdma::hardware : Rdma::software;
    const bool claims_atomics = (info.caps & FI_ATOMIC) != 0;
    if (!claims_atomics && provider.kind != efa) return;

    const auto fabric = open_handle<fid_fabric>(
        "fi_fabric", [&](auto out) { return fi_fabric(info.fabric_attr, out, nullptr); });
    const auto domain = open_handle<fid_domain>(
        "fi_domain", [&](auto out) { return fi_domain(fabric.get(), &info, out, nullptr); });
    Rdma atomics = provider.kind == cxi ? Rdma::hardware : Rdma::software;
    if (provider.kind == efa) {
        const auto endpoint = open_handle<fid_ep>("fi_endpoint", [&](auto out) {
            return fi_endpoint(domain.get(), &info, out, nullptr);
        });
        can.put = ask_efa(endpoint.get(), EfaEmulates::write);
        can.get = ask_efa(endpoint.get(), EfaEmulates::read);
        atomics = ask_efa(endpoint.get(), EfaEmulates::atomics);
    }
    if (claims_atomics && has_word_atomics(domain.get())) can.atomics = atomics;
}

/// The longest message that the provider sends without a rendezvous.
std::size_t eager_limit(const Provider& provider) {
    if (provider.over_rxm) return 8 * kib;
    if (provider.kind == Provider::Kind::cxi) return 16 * kib - sizeof(Envelope);
    return provider.kind == Provider::Kind::efa ? 64 * kib - sizeof(Envelope) : 64 * kib;
}

/// FI_ORDER_RAW is the one order that holds between atomics and RMA.
bool orders_reads_after_atomics(const fi_info& info) {
    return (info.tx_attr->msg_order & info.rx_attr->msg_order & FI_ORDER_RAW) != 0 &&
           info.ep_attr->max_order_raw_size >= info.ep_attr->max_msg_size;
}

}  // namespace

Capabilities capabilities_of(fi_info& info) {
    const Provider provider(info.fabric_attr->prov_name);
    const auto chosen = [](const mca::Number& parameter, std::size_t suitable) {
        const std::size_t value = parameter.get();
        return value != 0 ? value : suitable;
    };
    const std::size_t one_send = eager_limit(provider);
    const std::size_t longest = std::min(info.ep_attr->max_msg_size, kib * kib * kib);

    Capabilities can;
    can.max_message = std::min(std::max(chosen(parameters::max_message, one_send), 4 * kib),
                               longest - sizeof(Envelope)) /
                      8 * 8;
    find_rdma(info, provider, can);
    can.gets_follow_atomics = can.atomics != Rdma::none && orders_reads_after_atomics(info);
    can.max_transfer = longest;
    can.max_inline = can.put == Rdma::hardware ? longest_inline_put : 0;
    // Where a put takes a second work request to confirm it, messages stay ahead for longer.
    const bool rdma_is_cheap = can.get == Rdma::hardware && !provider.confirms_by_read();
    can.rdma_threshold =
        chosen(parameters::rdma_threshold, rdma_is_cheap ? hardware_rdma_threshold : one_send);
    can.registers_memory = true;
    can.needs_local_region =
        (info.domain_attr->mr_mode & FI_MR_LOCAL) != 0 || provider.registers_implicitly();
    can.node_local = provider.kind == Provider::Kind::shared_memory;
    return can;
}

}  // namespace farside::btl::ofi
