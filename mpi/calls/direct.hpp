#pragma once

// The attempts at load and store that a host has inline. Each takes the parameters of its call, and
// returns false, having done nothing, for whatever is unusual or wrong.

#include "mpi/calls/calls.hpp"
#include "mpi/datatype/cache.hpp"
#include "osc_rdma/direct/direct_path.hpp"

namespace farside::mpi {

inline std::optional<Op> common_op(MPI_Op op) noexcept {
    if (op == MPI_SUM) return Op::sum;
    if (op == MPI_REPLACE) return Op::replace;
    if (op == MPI_NO_OP) return Op::no_op;
    return std::nullopt;
}

/// Tries `attempt(target)`, if the type's layout is at hand.
[[gnu::always_inline]] inline bool with_target(FARSIDE_TARGET, auto attempt) noexcept {
    const Datatype* layout = cached_layout(type);
    return layout &&
           attempt(osc::Target{rank, displacement, static_cast<std::size_t>(count), layout});
}

/// The same for `attempt(target, op)`, if the operation is a common one.
[[gnu::always_inline]] inline bool with_target(FARSIDE_TARGET, MPI_Op op, auto attempt) noexcept {
    const std::optional<Op> ours = common_op(op);
    return ours && with_target(rank, displacement, count, type,
                               [&](const osc::Target& target) { return attempt(target, *ours); });
}

inline bool try_put(FARSIDE_ORIGIN, FARSIDE_TARGET, Window& window) noexcept {
    return origin_type == type && origin_count == count &&
           with_target(rank, displacement, count, type, [&](const osc::Target& target) {
               return window.direct().try_put(origin, target);
           });
}

inline bool try_put_notify(FARSIDE_ORIGIN, FARSIDE_TARGET, int index, Window& window) noexcept {
    return origin_type == type && origin_count == count &&
           with_target(rank, displacement, count, type, [&](const osc::Target& target) {
               return window.direct().try_put_notify(origin, target, index);
           });
}

inline bool try_get(FARSIDE_RESULT, FARSIDE_TARGET, Window& window) noexcept {
    return result_type == type && result_count == count &&
           with_target(rank, displacement, count, type, [&](const osc::Target& target) {
               return window.direct().try_get(result, target);
           });
}

inline bool try_rput(FARSIDE_ORIGIN, FARSIDE_TARGET, Window& window,
                     MPI_Request* request) noexcept {
    const bool done =
        request && host::finished_request != MPI_REQUEST_NULL &&
        try_put(origin, origin_count, origin_type, rank, displacement, count, type, window);
    if (done) *request = host::finished_request;
    return done;
}

inline bool try_rget(FARSIDE_RESULT, FARSIDE_TARGET, Window& window,
                     MPI_Request* request) noexcept {
    const bool done =
        request && host::finished_request != MPI_REQUEST_NULL &&
        window.direct().may_skip_progress() &&
        try_get(result, result_count, result_type, rank, displacement, count, type, window);
    if (done) *request = host::finished_request;
    return done;
}

inline bool try_accumulate(FARSIDE_ORIGIN, FARSIDE_TARGET, MPI_Op op, Window& window) noexcept {
    return origin_type == type && origin_count == count &&
           with_target(rank, displacement, count, type, op,
                       [&](const osc::Target& target, Op ours) {
                           return window.direct().try_accumulate(origin, target, ours);
                       });
}

inline bool try_get_accumulate(FARSIDE_ORIGIN, FARSIDE_RESULT, FARSIDE_TARGET, MPI_Op op,
                               Window& window) noexcept {
    return result_type == type && result_count == count &&
           (op == MPI_NO_OP || (origin_type == type && origin_count == count)) &&
           with_target(rank, displacement, count, type, op,
                       [&](const osc::Target& target, Op ours) {
                           return window.direct().try_get_accumulate(osc::Kind::get_accumulate,
                                                                     origin, result, target, ours);
                       });
}

inline bool try_fetch_and_op(const void* origin, void* result, MPI_Datatype type, int rank,
                             MPI_Aint displacement, MPI_Op op, Window& window) noexcept {
    return with_target(rank, displacement, 1, type, op, [&](const osc::Target& target, Op ours) {
        return target.type->predefined() &&
               window.direct().try_get_accumulate(osc::Kind::fetch_and_op, origin, result, target,
                                                  ours);
    });
}

inline bool try_compare_and_swap(const void* origin, const void* expected, void* result,
                                 MPI_Datatype type, int rank, MPI_Aint displacement,
                                 Window& window) noexcept {
    return with_target(rank, displacement, 1, type, [&](const osc::Target& target) {
        return window.direct().try_compare_and_swap(origin, expected, result, target);
    });
}

inline bool try_wait(MPI_Request* request, MPI_Status* status) noexcept {
    const bool done = status == MPI_STATUS_IGNORE && request && *request == host::finished_request;
    if (done) *request = MPI_REQUEST_NULL;
    return done;
}

// These two serve for a local flush too.
inline bool try_flush(int rank, Window& window) noexcept { return window.direct().try_flush(rank); }
inline bool try_flush_all(Window& window) noexcept { return window.direct().try_flush_all(); }

}  // namespace farside::mpi
