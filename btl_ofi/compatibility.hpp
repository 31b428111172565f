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

namespace farside::btl::ofi {

/// The interface that we ask for; later libraries keep serving it.
inline constexpr unsigned api_version = FI_VERSION(1, 17);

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
