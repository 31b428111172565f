#include "pmpi/host/request_errors.hpp"

#include <climits>
#include <optional>

#include "mpi/errors.hpp"
#include "mpi/window/table.hpp"

namespace farside::pmpi {
namespace {

struct RequestFailure {
    MPI_Win window;
    Status status;
};
thread_local std::optional<RequestFailure> first_failure;

/// An MPI doesn't pass on a status's MPI_ERROR, so the tag carries it, behind this source.
constexpr int failed_source = INT_MIN;

/// Returns the error that the status carries, if any.
int unmark(MPI_Status& status) noexcept {
    if (status.MPI_SOURCE != failed_source) return MPI_SUCCESS;
    status.MPI_SOURCE = MPI_ANY_SOURCE;
    return status.MPI_ERROR = std::exchange(status.MPI_TAG, MPI_ANY_TAG);
}

}  // namespace

void note_failure(MPI_Win window, Status failure, MPI_Status& status) noexcept {
    detail::any_request_failed = true;
    if (!first_failure) first_failure = {window, failure};
    status.MPI_SOURCE = failed_source;
    status.MPI_TAG = mpi::error_class(failure);
}

void detail::forget_failure() noexcept { first_failure.reset(); }

int detail::raise_failure(int code, MPI_Status* statuses, const int* count) {
    const std::optional<RequestFailure> failure = std::exchange(first_failure, std::nullopt);
    if (!failure) return code;
    if (statuses != MPI_STATUS_IGNORE) {  // which every ABI makes equal to MPI_STATUSES_IGNORE
        for (MPI_Status& status : std::span(statuses, count ? std::max(*count, 0) : 1)) {
            if (unmark(status) == MPI_SUCCESS && code == MPI_SUCCESS)
                status.MPI_ERROR = MPI_SUCCESS;
        }
    }
    const int error = mpi::error_class(failure->status);
    if (const mpi::Window* window = mpi::window_table::find(failure->window)) {
        mpi::explain_error(*window, describe(failure->status));
        PMPI_Win_call_errhandler(failure->window, error);
    } else if (mpi::host::has_world_model()) {
        PMPI_Comm_call_errhandler(MPI_COMM_WORLD, error);
    }
    return count ? MPI_ERR_IN_STATUS : error;
}

}  // namespace farside::pmpi
