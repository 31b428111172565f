#include "btl_verbs/library.hpp"

#include <sys/resource.h>

#include <cerrno>

namespace farside::btl::verbs {

void fail_to(std::string_view action, int error_number) {
    const std::string cause = concat("cannot ", action, ": ", errno_text(error_number), ".");
    // Queues are pinned as registered memory is. A limit of 0 gives EPERM.
    if (error_number != ENOMEM && error_number != EPERM) fail(Status::transport_failed, cause);

    rlimit limit{};
    if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) {
        fail(Status::no_memory, cause,
             "\nThere is no locked-memory limit, so the node or its adapter has run out.");
    }
    fail(Status::no_memory, cause, "\nThe locked-memory limit is ", limit.rlim_cur / 1024,
         " KiB. Raise it on every node: \"ulimit -l unlimited\", \"memlock\" in "
         "/etc/security/limits.conf, or LimitMEMLOCK for the daemon that starts ranks.");
}

Failure failure_of(ibv_wc_status status) noexcept {
    const bool silence = status == IBV_WC_RETRY_EXC_ERR || status == IBV_WC_RNR_RETRY_EXC_ERR;
    return {silence ? Status::peer_failed : Status::transport_failed, static_cast<int>(status),
            ibv_wc_status_str(status)};
}

Failure failure_of_call(int error_number) noexcept {
    return {Status::transport_failed, error_number, errno_words(error_number)};
}

}  // namespace farside::btl::verbs
