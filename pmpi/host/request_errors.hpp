#pragma once

// An MPI would raise a generalized request's error on a communicator, and perhaps in another class.
// So it is told of none, and the call that completed the request raises it on the window.

#include <mpi.h>

#include <atomic>

#include "opal/error.hpp"

namespace farside::pmpi {

/// For a request's query function, from which the MPI may not be called.
void note_failure(MPI_Win window, Status failure, MPI_Status& status) noexcept;

namespace detail {
inline std::atomic<bool> any_request_failed = false;
void forget_failure() noexcept;
int raise_failure(int code, MPI_Status* statuses, const int* count);
}  // namespace detail

/// Runs `call`, one of the Wait and Test family. `count` is null for those that end one request,
/// and otherwise where the number of `statuses` will be.
[[gnu::always_inline]] inline int completing(auto call, MPI_Status* statuses, const int* count) {
    const auto any_failed = [] {
        return detail::any_request_failed.load(std::memory_order_relaxed);
    };
    if (any_failed()) [[unlikely]]
        detail::forget_failure();
    const int code = call();
    return any_failed() ? detail::raise_failure(code, statuses, count) : code;
}

}  // namespace farside::pmpi
