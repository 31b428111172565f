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
    const bool signals =
        provider.kind == Provider::Kind::sockets || provider.kind == Provider::Kind::verbs;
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

bool LocalEndpoint::stop() noexcept {
    if (fi_close(&endpoint_->fid) == 0) std::ignore = endpoint_.release();
    return !endpoint_;
}

}  // namespace farside::btl::ofi
