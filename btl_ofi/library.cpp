#include "btl_ofi/library.hpp"

#include <algorithm>
#include <array>
#include <new>

namespace farside::btl::ofi {
namespace {

struct Setting {
    const char* name;
    const char* value;
    bool required = false;  ///< the BTL contract depends on it, so the user's value doesn't count
};

constexpr std::array settings{
    // A cached registration keeps its key open after we close it, and needs memory hooks.
    Setting{"FI_MR_CACHE_MAX_COUNT", "0", true},
    // A send to a full socket would complete while its bytes still wait for our progress.
    Setting{"FI_NET_STAGING_SBUF_SIZE", "0", true},
    Setting{"FI_TCP_STAGING_SBUF_SIZE", "0", true},
    // ofi_rxm makes bounce buffers 1024 at a time. Each holds 8 KiB and an envelope, and all peers
    // share those for receiving.
    Setting{"FI_OFI_RXM_BUFFER_SIZE", "8256"},
    Setting{"FI_OFI_RXM_USE_SRX", "1"},
    Setting{"FI_OFI_RXM_MSG_RX_SIZE", "512"},
    // Times the peers, this sizes ofi_rxm's completion queue; some devices stop at 32767.
    Setting{"FI_OFI_RXM_MSG_TX_SIZE", "64"},
    // Microseconds for which a first contact may go unnoticed.
    Setting{"FI_OFI_RXM_CM_PROGRESS_INTERVAL", "1000"},
};

std::mutex& setup_mutex() {
    static std::mutex mutex;
    return mutex;
}

Status status_of(int code) {
    switch (code) {
        case FI_ENOMEM: return Status::no_memory;
        case FI_ENOSYS:
        case FI_EOPNOTSUPP: return Status::unsupported;
        case FI_EHOSTUNREACH:
        case FI_ENETUNREACH: return Status::unreachable;
        case FI_ECANCELED:  // we cancel nothing: the connection has gone
        case FI_ECONNABORTED:
        case FI_ECONNREFUSED:
        case FI_ECONNRESET:
        case FI_ENOTCONN:
        case FI_ESHUTDOWN:
        case FI_ETIMEDOUT: return Status::peer_failed;
        default: return Status::transport_failed;
    }
}

const char* cure_for(int code) {
    switch (code) {
        case FI_ENOMEM: return "; if memory is free, raise the locked-memory limit (ulimit -l)";
        case FI_EMFILE: return "; raise the limit on open files (ulimit -n)";
        default: return "; FI_LOG_LEVEL=warn makes libfabric say more";
    }
}

}  // namespace

Failure failure_of(int code) noexcept { return {status_of(code), code, fi_strerror(code)}; }

void check(ssize_t result, std::string_view call) {
    if (result >= 0) return;
    const Failure failure = failure_of(static_cast<int>(-result));
    fail(failure.status, "libfabric's ", call, " failed: ", failure.text, cure_for(failure.code));
}

Handle<fi_info> copy_of(const fi_info& info) {
    Handle<fi_info> copy(fi_dupinfo(&info));
    if (!copy) throw std::bad_alloc();
    return copy;
}

SetupScope::SetupScope(std::size_t ranks) : lock_(setup_mutex()) {
    const auto apply = [this](const Setting& setting) {
        if (setting.required || !environment(setting.name))
            variables_.emplace_back(setting.name, setting.value);
    };
    std::for_each(settings.begin(), settings.end(), apply);
    // ofi_rxm sizes its completion queue for this many peers, and overruns it with more.
    apply({"FI_UNIVERSE_SIZE", concat(std::max<std::size_t>(ranks, 256)).c_str()});
}

}  // namespace farside::btl::ofi
