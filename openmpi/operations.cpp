// Put, get and the atomic operations. Open MPI's bindings have dealt with MPI_PROC_NULL.

#include <array>
#include <utility>

#include "openmpi/arguments.hpp"
#include "openmpi/entries.h"
#include "openmpi/shortcuts.hpp"

namespace farside::openmpi {

Op uncommon_op(MPI_Op op) {
    static const std::array<std::pair<MPI_Op, Op>, 11> predefined{{
        {MPI_MAX, Op::max},
        {MPI_MIN, Op::min},
        {MPI_BOR, Op::bor},
        {MPI_BAND, Op::band},
        {MPI_BXOR, Op::bxor},
        {MPI_PROD, Op::prod},
        {MPI_LOR, Op::lor},
        {MPI_LAND, Op::land},
        {MPI_LXOR, Op::lxor},
        {MPI_MAXLOC, Op::maxloc},
        {MPI_MINLOC, Op::minloc},
    }};
    for (const auto& [handle, ours] : predefined) {
        if (handle == op) return ours;
    }
    refuse(MPI_ERR_OP, "the operation is ", !op || op == MPI_OP_NULL ? "null" : "user-defined",
           ", and one-sided calls take only predefined ones");
}

namespace {
constexpr osc::Extras request_form{true, std::nullopt, nullptr};
}

}  // namespace farside::openmpi

using namespace farside;
using namespace farside::openmpi;

int general::put(const void* origin, int origin_count, MPI_Datatype origin_type, int rank,
                 MPI_Aint displacement, int count, MPI_Datatype type, MPI_Win win) {
    return guarded(win, [&] {
        openmpi::put(win, {origin, origin_count, origin_type}, {rank, displacement, count, type},
                     nullptr);
    });
}

int general::get(void* result, int result_count, MPI_Datatype result_type, int rank,
                 MPI_Aint displacement, int count, MPI_Datatype type, MPI_Win win) {
    return guarded(win, [&] {
        openmpi::get(win, {result, result_count, result_type}, {rank, displacement, count, type},
                     nullptr);
    });
}

int general::accumulate(const void* origin, int origin_count, MPI_Datatype origin_type, int rank,
                        MPI_Aint displacement, int count, MPI_Datatype type, MPI_Op op,
                        MPI_Win win) {
    return guarded(win, [&] {
        openmpi::accumulate(win, {origin, origin_count, origin_type},
                            {rank, displacement, count, type}, op, nullptr);
    });
}

int general::get_accumulate(const void* origin, int origin_count, MPI_Datatype origin_type,
                            void* result, int result_count, MPI_Datatype result_type, int rank,
                            MPI_Aint displacement, int count, MPI_Datatype type, MPI_Op op,
                            MPI_Win win) {
    return guarded(win, [&] {
        openmpi::get_accumulate(win, {origin, origin_count, origin_type},
                                {result, result_count, result_type},
                                {rank, displacement, count, type}, op, nullptr);
    });
}

int general::fetch_and_op(const void* origin, void* result, MPI_Datatype type, int rank,
                          MPI_Aint displacement, MPI_Op op, MPI_Win win) {
    return guarded(win, [&] {
        engine_window(win).fetch_and_op(origin, result, {rank, displacement, 1, &layout_of(type)},
                                        op_of(op));
        if (Window::of(win).eager_gets().all()) engine_window(win).await_results(rank);
    });
}

int general::compare_and_swap(const void* origin, const void* expected, void* result,
                              MPI_Datatype type, int rank, MPI_Aint displacement, MPI_Win win) {
    return guarded(win, [&] {
        engine_window(win).compare_and_swap(origin, expected, result,
                                            {rank, displacement, 1, &layout_of(type)});
        if (Window::of(win).eager_gets().all()) engine_window(win).await_results(rank);
    });
}

int farside_rput(const void* origin, int origin_count, MPI_Datatype origin_type, int rank,
                 MPI_Aint displacement, int count, MPI_Datatype type, MPI_Win win,
                 MPI_Request* request) {
    return with_extras(win, request_form, request, [&](osc::Extras* extras) {
        openmpi::put(win, {origin, origin_count, origin_type}, {rank, displacement, count, type},
                     extras);
    });
}

int general::rget(void* result, int result_count, MPI_Datatype result_type, int rank,
                  MPI_Aint displacement, int count, MPI_Datatype type, MPI_Win win,
                  MPI_Request* request) {
    return with_extras(win, request_form, request, [&](osc::Extras* extras) {
        openmpi::get(win, {result, result_count, result_type}, {rank, displacement, count, type},
                     extras);
    });
}

int farside_raccumulate(const void* origin, int origin_count, MPI_Datatype origin_type, int rank,
                        MPI_Aint displacement, int count, MPI_Datatype type, MPI_Op op, MPI_Win win,
                        MPI_Request* request) {
    return with_extras(win, request_form, request, [&](osc::Extras* extras) {
        openmpi::accumulate(win, {origin, origin_count, origin_type},
                            {rank, displacement, count, type}, op, extras);
    });
}

int farside_rget_accumulate(const void* origin, int origin_count, MPI_Datatype origin_type,
                            void* result, int result_count, MPI_Datatype result_type, int rank,
                            MPI_Aint displacement, int count, MPI_Datatype type, MPI_Op op,
                            MPI_Win win, MPI_Request* request) {
    return with_extras(win, request_form, request, [&](osc::Extras* extras) {
        openmpi::get_accumulate(win, {origin, origin_count, origin_type},
                                {result, result_count, result_type},
                                {rank, displacement, count, type}, op, extras);
    });
}
