#include "btl_ofi/local_endpoint.hpp"

#include <algorithm>
#include <tuple>

namespace farside::btl::ofi {

LocalEndpoint::LocalEndpoint(const fi_info& info, const Provider& provider,
                             std::size_t longest_message)
    : info_(copy_of(info)) {
    fabric_ = open_handle<fid_fabric>(
        "fi_fabric", [&](auto out) { return fi_fabric(info_->fabric_attr, out, nullptr); });
    domain_ = open_handle<fid_domain>(
        "fi_domain", [&](auto out) { return fi_domain(fabric_.get(), info_.get(), out, nullptr); });
    if (provider.kind == Provider::Kind::cxi) configure_cxi_domain();
    open_queue(provider);
    fi_av_attr table{};
    table.type = FI_AV_TABLE;
    addresses_ = open_handle<fid_av>(
        "fi_av_open", [&](auto out) { return fi_av_open(domain(), &table, out, nullptr); });
    endpoint_ = open_handle<fid_ep>(
        "fi_endpoint", [&](auto out) { return fi_endpoint(domain(), info_.get(), out, nullptr); });

    check(fi_ep_bind(endpoint(), &addresses_->fid, 0), "fi_ep_bind");
    check(fi_ep_bind(endpoint(), &queue_->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
    enable(provider, longest_message);
}

void LocalEndpoint::configure_cxi_domain() {
    // Otherwise RMA ignores our registrations, and maps each buffer at every post or from its
    // cache.
    void* extension = nullptr;
    check(fi_open_ops(&domain_->fid, CxiDomainFunctions::name, 0, &extension, nullptr),
          "fi_open_ops for cxi's use of registered buffers");
    check(static_cast<CxiDomainFunctions*>(extension)->enable_hybrid_mr_desc(&domain_->fid, true),
          "enable_hybrid_mr_desc");
    // A cached key would stay open after its region has gone.
    bool cached = false;
    if (cxi_has_key_cache_control() && (info_->domain_attr->mr_mode & FI_MR_PROV_KEY) != 0)
        check(fi_control(&domain_->fid, cxi_set_key_cache, &cached), "fi_control");
}

void LocalEndpoint::enable(const Provider& provider, std::size_t longest_message) {
    const auto set_multi_receive_margin = [&] {
        if ((info_->caps & FI_MULTI_RECV) == 0) return;
        check(fi_setopt(&endpoint_->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &longest_message,
                        sizeof longest_message),
              "fi_setopt");
    };
    const bool fragile = provider.kind == Provider::Kind::shared_memory && shm_needs_enabling();
    if (!fragile) set_multi_receive_margin();
    const int result = fi_enable(endpoint());
    if (fragile && result != 0) std::ignore = endpoint_.release();
    check(result, "fi_enable");
    if (fragile) set_multi_receive_margin();
}

void LocalEndpoint::open_queue(const Provider& provider) {
    fi_cq_attr attributes{};
    attributes.format = FI_CQ_FORMAT_DATA;
    attributes.wait_obj = FI_WAIT_FD;
    if (provider.native_sockets()) {
        fid_wait* set = nullptr;
        check(use_wait_set(fabric_.get(), attributes, set), "fi_wait_open");
        wait_set_.reset(set);
    }
    const auto open = [&](fid_cq** out) { return fi_cq_open(domain(), &attributes, out, nullptr); };

    fid_cq* queue = nullptr;
    // Other providers may lack a descriptor, or have one that only their own progress signals.
    // Before 2.5 efa refuses to open this queue.
    using enum Provider::Kind;
    const bool signals = provider.kind == sockets || provider.kind == verbs ||
                         provider.kind == efa || (provider.kind == cxi && cxi_signals());
    if (signals && open(&queue) == 0) {
        queue_.reset(queue);
        check(fi_control(wait_set_ ? &wait_set_->fid : &queue_->fid, FI_GETWAIT, &wait_descriptor_),
              "fi_control");
        return;
    }
    attributes.wait_obj = FI_WAIT_NONE;
    attributes.wait_set = nullptr;
    queue_ = open_handle<fid_cq>("fi_cq_open", open);
}

Bytes LocalEndpoint::name() const {
    Bytes name(FI_NAME_MAX);
    std::size_t size = name.size();
    int result = fi_getname(&endpoint_->fid, name.data(), &size);
    name.resize(size);
    if (result == -FI_ETOOSMALL) result = fi_getname(&endpoint_->fid, name.data(), &size);
    check(result, "fi_getname");
    return name;
}

fi_addr_t LocalEndpoint::insert(ByteView name) {
    // The library takes no length, so give it room to read any name, and the end of any string.
    Bytes padded(name.size() + FI_NAME_MAX);
    std::copy(name.begin(), name.end(), padded.begin());
    fi_addr_t address = FI_ADDR_NOTAVAIL;
    const int inserted = fi_av_insert(addresses_.get(), padded.data(), 1, &address, 0, nullptr);
    check(inserted == 0 ? -FI_EADDRNOTAVAIL : inserted, "fi_av_insert");
    return address;
}

Sleep LocalEndpoint::prepare_to_sleep() noexcept {
    if (wait_descriptor_ < 0) return Sleep::briefly;
    fid* queue = &queue_->fid;
    switch (wait_set_ ? try_wait_set(wait_set_.get()) : fi_trywait(fabric_.get(), &queue, 1)) {
        case 0: return Sleep::until_woken;
        case -FI_EAGAIN: return Sleep::not_now;
        default: return Sleep::briefly;
    }
}

bool LocalEndpoint::close() noexcept {
    if (fi_close(&endpoint_->fid) == 0) std::ignore = endpoint_.release();
    return !endpoint_;
}

}  // namespace farside::btl::ofi
