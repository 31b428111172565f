// The entries for which a few nanoseconds matter. Each has the engine's shortcuts inline, and
// otherwise jumps to its general form.

#include "openmpi/shortcuts.hpp"

#include "openmpi/arguments.hpp"
#include "openmpi/entries.h"
#include "openmpi/window.hpp"
#include "osc_rdma/batch_path.hpp"
#include "osc_rdma/lock_path.hpp"

namespace farside::openmpi {
namespace {

/// Tries `attempt(fast_path, target)`, if the type's layout is at hand.
template <class Attempt>
[[gnu::always_inline]] inline bool quickly(MPI_Win win, int rank, MPI_Aint displacement, int count,
                                           MPI_Datatype type, Attempt attempt) noexcept {
    const Datatype* layout = cached_layout(type);
    return layout && attempt(fast_path(win), osc::Target{rank, displacement,
                                                         static_cast<std::size_t>(count), layout});
}

/// The same for `attempt(fast_path, target, op)`, if the operation is a common one.
template <class Attempt>
[[gnu::always_inline]] inline bool quickly(MPI_Win win, int rank, MPI_Aint displacement, int count,
                                           MPI_Datatype type, MPI_Op op, Attempt attempt) noexcept {
    const std::optional<Op> ours = common_op(op);
    return ours && quickly(win, rank, displacement, count, type,
                           [&](osc::FastPath& path, const osc::Target& target) {
                               return attempt(path, target, *ours);
                           });
}

}  // namespace
}  // namespace farside::openmpi

using namespace farside;
using namespace farside::openmpi;
using osc::BatchPath;
using osc::FastPath;
using osc::LockPath;
using osc::Target;

[[gnu::flatten]] int farside_put(const void* origin, int origin_count, MPI_Datatype origin_type,
                                 int rank, MPI_Aint displacement, int count, MPI_Datatype type,
                                 MPI_Win win) {
    const auto put = [&](FastPath& path, const Target& target) {
        return path.try_put(origin, target) || BatchPath(path).try_put(origin, target);
    };
    if (origin_type == type && origin_count == count &&
        quickly(win, rank, displacement, count, type, put)) {
        return MPI_SUCCESS;
    }
    return general::put(origin, origin_count, origin_type, rank, displacement, count, type, win);
}

[[gnu::flatten]] int farside_get(void* result, int result_count, MPI_Datatype result_type, int rank,
                                 MPI_Aint displacement, int count, MPI_Datatype type, MPI_Win win) {
    const auto get = [&](FastPath& path, const Target& target) {
        return path.try_get(result, target) ||
               (!Window::of(win).eager_gets().covers(result, type) &&
                BatchPath(path).try_get(result, target));
    };
    if (result_type == type && result_count == count &&
        quickly(win, rank, displacement, count, type, get)) {
        return MPI_SUCCESS;
    }
    return general::get(result, result_count, result_type, rank, displacement, count, type, win);
}

[[gnu::flatten]] int farside_rget(void* result, int result_count, MPI_Datatype result_type,
                                  int rank, MPI_Aint displacement, int count, MPI_Datatype type,
                                  MPI_Win win, MPI_Request* request) {
    const auto get = [&](FastPath& path, const Target& target) {
        return path.may_skip_progress() && path.try_get(result, target);
    };
    if (request && result_type == type && result_count == count &&
        quickly(win, rank, displacement, count, type, get)) {
        *request = farside_finished_request;
        return MPI_SUCCESS;
    }
    return general::rget(result, result_count, result_type, rank, displacement, count, type, win,
                         request);
}

[[gnu::flatten]] int farside_accumulate(const void* origin, int origin_count,
                                        MPI_Datatype origin_type, int rank, MPI_Aint displacement,
                                        int count, MPI_Datatype type, MPI_Op op, MPI_Win win) {
    const auto accumulate = [&](FastPath& path, const Target& target, Op ours) {
        return path.try_accumulate(origin, target, ours) ||
               BatchPath(path).try_accumulate(origin, target, ours);
    };
    if (origin_type == type && origin_count == count &&
        quickly(win, rank, displacement, count, type, op, accumulate)) {
        return MPI_SUCCESS;
    }
    return general::accumulate(origin, origin_count, origin_type, rank, displacement, count, type,
                               op, win);
}

[[gnu::flatten]] int farside_get_accumulate(const void* origin, int origin_count,
                                            MPI_Datatype origin_type, void* result,
                                            int result_count, MPI_Datatype result_type, int rank,
                                            MPI_Aint displacement, int count, MPI_Datatype type,
                                            MPI_Op op, MPI_Win win) {
    const auto fetch = [&](FastPath& path, const Target& target, Op ours) {
        return path.try_get_accumulate(osc::Kind::get_accumulate, origin, result, target, ours);
    };
    if (result_type == type && result_count == count &&
        (op == MPI_NO_OP || (origin_type == type && origin_count == count)) &&
        quickly(win, rank, displacement, count, type, op, fetch)) {
        return MPI_SUCCESS;
    }
    return general::get_accumulate(origin, origin_count, origin_type, result, result_count,
                                   result_type, rank, displacement, count, type, op, win);
}

[[gnu::flatten]] int farside_fetch_and_op(const void* origin, void* result, MPI_Datatype type,
                                          int rank, MPI_Aint displacement, MPI_Op op, MPI_Win win) {
    const auto fetch = [&](FastPath& path, const Target& target, Op ours) {
        return target.type->predefined() &&
               path.try_get_accumulate(osc::Kind::fetch_and_op, origin, result, target, ours);
    };
    if (quickly(win, rank, displacement, 1, type, op, fetch)) return MPI_SUCCESS;
    return general::fetch_and_op(origin, result, type, rank, displacement, op, win);
}

[[gnu::flatten]] int farside_compare_and_swap(const void* origin, const void* expected,
                                              void* result, MPI_Datatype type, int rank,
                                              MPI_Aint displacement, MPI_Win win) {
    const auto swap = [&](FastPath& path, const Target& target) {
        return path.try_compare_and_swap(origin, expected, result, target);
    };
    if (quickly(win, rank, displacement, 1, type, swap)) return MPI_SUCCESS;
    return general::compare_and_swap(origin, expected, result, type, rank, displacement, win);
}

[[gnu::flatten]] int farside_lock(int kind, int rank, int assertions, MPI_Win win) {
    Window& window = Window::of(win);
    if (assertions != 0 || window.no_locks() ||
        !LockPath(fast_path(win)).try_lock(lock_kind_of(kind), rank)) {
        return general::lock(kind, rank, assertions, win);
    }
    return MPI_SUCCESS;
}

[[gnu::flatten]] int farside_unlock(int rank, MPI_Win win) {
    if (!Window::of(win).needs_recovery() && LockPath(fast_path(win)).try_unlock(rank))
        return MPI_SUCCESS;
    return general::unlock(rank, win);
}

int farside_flush(int rank, MPI_Win win) {
    return fast_path(win).try_flush(rank) ? MPI_SUCCESS : general::flush(rank, win);
}

int farside_flush_all(MPI_Win win) {
    return fast_path(win).try_flush_all() ? MPI_SUCCESS : general::flush_all(win);
}

int farside_flush_local(int rank, MPI_Win win) {
    return fast_path(win).try_flush(rank) ? MPI_SUCCESS : general::flush_local(rank, win);
}

int farside_flush_local_all(MPI_Win win) {
    return fast_path(win).try_flush_all() ? MPI_SUCCESS : general::flush_local_all(win);
}
