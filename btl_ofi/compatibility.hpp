#pragma once

// libfabric's headers, and all that depends on their version.

#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_eq.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include <algorithm>
#include <cstdint>

namespace farside::btl::ofi {

/// The interface that we ask for: the loaded library's own, since it refuses a newer one, but at
/// most 1.18. That turns on RDMA in early EFA adapters, and has the structures of 1.15. Later ones
/// add only fields that we don't use, and that older headers lack.
inline unsigned api_version() { return std::min<unsigned>(fi_version(), FI_VERSION(1, 18)); }

/// Whether cxi's descriptor can be trusted. Before 2.1, fi_trywait() enables no interrupts.
inline bool cxi_signals() { return fi_version() >= FI_VERSION(2, 1); }

// Providers' extensions, which older headers lack, or which have a header only beside the adapter.

/// FI_OPT_EFA_EMULATED_READ, _WRITE and _ATOMICS, for fi_getopt(). They came with 1.18.
enum class EfaEmulates : int { read = -(0xefa << 16) + 1, write, atomics };

/// FI_OPT_CXI_SET_PROV_KEY_CACHE, for fi_control() on a domain. Its number is known from 1.21 on.
inline constexpr int cxi_set_key_cache = -(0xccc << 16) + 7;
inline bool cxi_has_key_cache_control() { return fi_version() >= FI_VERSION(1, 21); }

/// The start of what fi_open_ops() gives for a cxi domain under `name`.
struct CxiDomainFunctions {
    static constexpr const char* name = "dom_ops_v3";

    void (*unused[2])();
    int (*enable_hybrid_mr_desc)(fid* domain, bool enable);
};

/// The flag with which ofi_rxm has verbs register its own buffers outside the cache.
inline constexpr std::uint64_t verbs_uncached = std::uint64_t{1} << 60U;

/// Whether shm crashes if an endpoint that is not enabled is given options, or is closed.
inline bool shm_needs_enabling() { return fi_version() < FI_VERSION(1, 19); }

/// Whether shm's short cut to an endpoint of the same process skips part of the handshake.
inline bool shm_short_cut_is_broken() { return fi_version() >= FI_VERSION(2, 6); }

/// Whether multi-receive works on native sockets. Before 1.20, once the buffers have run out, each
/// new one restarts only one of the stalled connections, or is released too early.
inline bool sockets_multi_receive() { return fi_version() >= FI_VERSION(1, 20); }

/// Whether it is safe over ofi_rxm. In 2.1, what follows a message that was too long lands beyond
/// the buffer.
inline bool rxm_multi_receive() { return fi_version() < FI_VERSION(2, 0); }

// Before 1.19, fi_trywait() does nothing on native sockets, so that the descriptor stays readable
// for ever. Waiting on a wait set for no time does the job. 2.0 deprecates wait sets.
#if FI_MAJOR_VERSION < 2

/// Makes `queue` signal a new wait set, which it stores in `set`, if this version needs one.
inline int use_wait_set(fid_fabric* fabric, fi_cq_attr& queue, fid_wait*& set) {
    if (fi_version() >= FI_VERSION(1, 19)) return 0;
    fi_wait_attr attributes{.wait_obj = FI_WAIT_FD, .flags = 0};
    const int result = fi_wait_open(fabric, &attributes, &set);
    queue.wait_obj = FI_WAIT_SET;
    queue.wait_set = set;
    return result;
}

/// As fi_trywait().
inline int try_wait_set(fid_wait* set) { return fi_wait(set, 0) == -FI_ETIMEDOUT ? 0 : -FI_EAGAIN; }

#else

inline int use_wait_set(fid_fabric* /*fabric*/, fi_cq_attr& /*queue*/, fid_wait*& /*set*/) {
    return 0;
}

inline int try_wait_set(fid_wait* /*set*/) { return -FI_ENOSYS; }

#endif

}  // namespace farside::btl::ofi
