#include "btl_ofi/library.hpp"

#include <algorithm>
#include <array>
#include <new>

#include "mca/parameter.hpp"

namespace farside::btl::ofi {
namespace {

struct Setting {
    const char* name;
    const char* value;
    bool required = false;  ///< the BTL contract depends on it, so the user's value doesn't count
};

constexpr std::array settings{
    // A cached registration keeps its key open after we close it, and needs memory hooks. If the
    // MPI has started libfabric, the cache is on all the same, and MemoryRegistry gets around it.
    Setting{"FI_MR_CACHE_MAX_COUNT", "0", true},
    // A send to a full socket would complete while its bytes still wait for our progress.
    Setting{"FI_NET_STAGING_SBUF_SIZE", "0", true},
    Setting{"FI_TCP_STAGING_SBUF_SIZE", "0", true},
    // ofi_rxm makes bounce buffers 1024 at a time. Each holds 8 KiB and an envelope, and all peers
    // share those for receiving.
    Setting{"FI_OFI_RXM_BUFFER_SIZE", "8256"},
    Setting{"FI_OFI_RXM_USE_SRX", "1"},
    Setting{"FI_OFI_RXM_MSG_RX_SIZE", "512"},
    // Times FI_UNIVERSE_SIZE, this sizes ofi_rxm's completion queue; some devices stop at 32767.
    Setting{"FI_OFI_RXM_MSG_TX_SIZE", "64"},
    // Microseconds for which a first contact may go unnoticed.
    Setting{"FI_OFI_RXM_CM_PROGRESS_INTERVAL", "1000"},
};

/// For how many peers ofi_rxm sizes its completion queue. With a shared receive queue, 256 hold
/// `rxm_most_in_flight` and all receives, whatever the job's size. Without one, each peer has
/// receives of its own; more than 4096 of those would outgrow any adapter's completion queue.
std::size_t universe_size(std::size_t ranks) {
    const bool shared =
        mca::parse_flag(environment("FI_OFI_RXM_USE_SRX").value_or("")).value_or(true);
    return std::clamp<std::size_t>(shared ? 0 : ranks, 256, 4096);
}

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
        case FI_EBUSY:
            return "; if the adapter has no free hardware context, run fewer ranks a node";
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
    apply({"FI_UNIVERSE_SIZE", concat(universe_size(ranks)).c_str()});
}

}  // namespace farside::btl::ofi
