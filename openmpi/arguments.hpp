#pragma once

// Turns a call's MPI arguments into the engine's. All of it is inline, so that between Open
// MPI's binding and the engine there is one function.

#include <mpi.h>

#include <cstddef>
#include <optional>

#include "mca/osc.hpp"
#include "openmpi/datatype.hpp"
#include "openmpi/errors.hpp"
#include "openmpi/requests.hpp"
#include "openmpi/window.hpp"

namespace farside::openmpi {

/// Throws for a null or user-defined operation.
Op uncommon_op(MPI_Op op);

inline std::optional<Op> common_op(MPI_Op op) noexcept {
    if (op == MPI_SUM) return Op::sum;
    if (op == MPI_REPLACE) return Op::replace;
    if (op == MPI_NO_OP) return Op::no_op;
    return std::nullopt;
}

inline Op op_of(MPI_Op op) {
    const std::optional<Op> common = common_op(op);
    return common ? *common : uncommon_op(op);
}

inline osc::LockKind lock_kind_of(int kind) noexcept {
    return kind == MPI_LOCK_EXCLUSIVE ? osc::LockKind::exclusive : osc::LockKind::shared;
}

struct LocalData {
    const void* address;
    int count;
    MPI_Datatype type;
};

struct RemoteData {
    int rank;
    MPI_Aint displacement;
    int count;
    MPI_Datatype type;

    [[nodiscard, gnu::always_inline]] osc::Target target() const {
        return {rank, displacement, static_cast<std::size_t>(count), &layout_of(type)};
    }

    /// The two sides usually have the same type, and then one look-up serves both.
    [[nodiscard, gnu::always_inline]] osc::Buffer buffer(const LocalData& local,
                                                         const osc::Target& target) const {
        return {const_cast<void*>(local.address), static_cast<std::size_t>(local.count),
                local.type == type ? target.type : &layout_of(local.type)};
    }
};

[[gnu::always_inline]] inline void put(MPI_Win win, LocalData origin, RemoteData remote,
                                       osc::Extras* extras) {
    const osc::Target target = remote.target();
    engine_window(win).put(remote.buffer(origin, target), target, extras);
}

[[gnu::always_inline]] inline void get(MPI_Win win, LocalData result, RemoteData remote,
                                       osc::Extras* extras) {
    const osc::Target target = remote.target();
    engine_window(win).get(remote.buffer(result, target), target, extras);
    if (Window::of(win).eager_gets().covers(result.address, result.type))
        engine_window(win).await_results(remote.rank);
}

[[gnu::always_inline]] inline void accumulate(MPI_Win win, LocalData origin, RemoteData remote,
                                              MPI_Op op, osc::Extras* extras) {
    const osc::Target target = remote.target();
    engine_window(win).accumulate(remote.buffer(origin, target), target, op_of(op), extras);
}

[[gnu::always_inline]] inline void get_accumulate(MPI_Win win, LocalData origin, LocalData result,
                                                  RemoteData remote, MPI_Op op,
                                                  osc::Extras* extras) {
    // Open MPI's bindings don't check the result; layout_of() will check its type.
    if (result.count < 0) refuse(MPI_ERR_COUNT, "the result's count is negative: ", result.count);
    if (op == MPI_NO_OP) origin = {nullptr, 0, remote.type};  // its arguments may be anything
    const osc::Target target = remote.target();
    engine_window(win).get_accumulate(remote.buffer(origin, target), remote.buffer(result, target),
                                      target, op_of(op), extras);
    if (Window::of(win).eager_gets().all()) engine_window(win).await_results(remote.rank);
}

/// Runs `operation(&extras)` as guarded() does, and gives the program its request if it wants one.
template <class Operation>
[[gnu::always_inline]] inline int with_extras(MPI_Win win, osc::Extras extras, MPI_Request* request,
                                              Operation operation) {
    try {
        if (extras.wants_request && !request) refuse(MPI_ERR_ARG, "the request's address is null");
        operation(&extras);
    } catch (const std::exception& error) {
        if (extras.request) extras.request->pool.drop(*extras.request);
        if (request) *request = MPI_REQUEST_NULL;
        return report_error(win, error);
    }
    if (request) *request = extras.request ? extras.request->handle : farside_finished_request;
    return MPI_SUCCESS;
}

}  // namespace farside::openmpi
