#include "openmpi/errors.hpp"

#include <mutex>
#include <new>
#include <set>

#include "opal/log.hpp"
#include "openmpi/engine.hpp"
#include "openmpi/internals.h"
#include "openmpi/variables.h"

namespace farside::openmpi {

int error_class(Status status) noexcept {
    switch (status) {
        case Status::ok: return MPI_SUCCESS;
        case Status::bad_argument: return MPI_ERR_ARG;
        case Status::bad_rank: return MPI_ERR_RANK;
        case Status::bad_type: return MPI_ERR_TYPE;
        case Status::bad_operation: return MPI_ERR_OP;
        case Status::truncated: return MPI_ERR_TRUNCATE;
        case Status::out_of_range: return MPI_ERR_RMA_RANGE;
        case Status::wrong_epoch: return MPI_ERR_RMA_SYNC;
        case Status::bad_attach: return MPI_ERR_RMA_ATTACH;
        case Status::wrong_flavor: return MPI_ERR_RMA_FLAVOR;
        case Status::no_memory: return MPI_ERR_NO_MEM;
        case Status::unsupported: return MPI_ERR_UNSUPPORTED_OPERATION;
        case Status::unreachable:
        case Status::transport_failed:
        case Status::peer_failed: return MPI_ERR_OTHER;
    }
    return MPI_ERR_INTERN;
}

void warn_as_rank(std::string_view message) noexcept try {
    warn(concat("rank ", farside_world_rank(), " (", farside_node_name(), "): ", message));
} catch (const std::bad_alloc&) {
    warn(message);
}

void warn_once(const std::string& message) {
    static std::mutex mutex;
    static std::set<std::string> said;
    const std::lock_guard guard(mutex);
    if (said.insert(message).second) warn_as_rank(message);
}

void explain_error(MPI_Win win, std::string_view cause) noexcept {
    if (farside_window_errors_are_fatal(win) || is_verbose(Topic::osc)) warn_as_rank(cause);
}

int report_error(MPI_Win win, const std::exception& error) noexcept {
    explain_error(win, error.what());
    if (const auto* ours = dynamic_cast<const Error*>(&error)) return error_class(ours->status());
    if (const auto* misuse = dynamic_cast<const Misuse*>(&error)) {
        engine::count_error();
        return misuse->error_class();
    }
    return dynamic_cast<const std::bad_alloc*>(&error) ? MPI_ERR_NO_MEM : MPI_ERR_INTERN;
}

}  // namespace farside::openmpi
