#pragma once

#include <memory>

#include "btl_uct/compatibility.hpp"
#include "mca/btl.hpp"

namespace farside::btl::uct {

template <auto Destroy>
struct Destroyer {
    void operator()(auto* handle) const noexcept { Destroy(handle); }
};

/// Owns what UCX made, until `Destroy` takes it.
template <class T, auto Destroy>
using Handle = std::unique_ptr<T, Destroyer<Destroy>>;

using EndpointHandle = Handle<uct_ep, uct_ep_destroy>;

inline Failure failure_of(ucs_status_t code) noexcept {
    const auto as = [code](Status status) {
        return Failure{status, code, ucs_status_string(code)};
    };
    switch (code) {
        case UCS_OK: return {};
        case UCS_ERR_NO_MEMORY: return as(Status::no_memory);
        case UCS_ERR_UNSUPPORTED: return as(Status::unsupported);
        case UCS_ERR_UNREACHABLE: return as(Status::unreachable);
        case UCS_ERR_CONNECTION_RESET:
        case UCS_ERR_ENDPOINT_TIMEOUT: return as(Status::peer_failed);
        default: return as(Status::transport_failed);
    }
}

/// A copying post returns a length or a status.
inline ucs_status_t status_of(ssize_t packed) noexcept {
    return packed < 0 ? static_cast<ucs_status_t>(packed) : UCS_OK;
}

/// Packs, for a copying post, the ByteView that `view` points to.
inline std::size_t pack_view(void* to, void* view) noexcept {
    const ByteView from = *static_cast<const ByteView*>(view);
    std::memcpy(to, from.data(), from.size());
    return from.size();
}

/// Throws "cannot ACTION: UCX's reason" unless `code` is success.
template <class... Pieces>
void check(ucs_status_t code, const Pieces&... action) {
    if (code != UCS_OK) {
        fail(failure_of(code).status, "cannot ", concat(action...), ": ", ucs_status_string(code));
    }
}

}  // namespace farside::btl::uct
