// The component's side of <farside/notify.h>.

#include <algorithm>

#include "openmpi/arguments.hpp"
#include "openmpi/entries.h"

namespace farside::openmpi {
namespace {

template <class Operation>
int notifying(int index, MPI_Win win, MPI_Request* request, Operation operation) {
    return with_extras(win, {request != nullptr, index, nullptr}, request, operation);
}

int put_notify(const void* origin, int origin_count, MPI_Datatype origin_type, int rank,
               MPI_Aint displacement, int count, MPI_Datatype type, int index, MPI_Win win,
               MPI_Request* request) {
    return notifying(index, win, request, [&](osc::Extras* extras) {
        put(win, {origin, origin_count, origin_type}, {rank, displacement, count, type}, extras);
    });
}

int get_notify(void* result, int result_count, MPI_Datatype result_type, int rank,
               MPI_Aint displacement, int count, MPI_Datatype type, int index, MPI_Win win,
               MPI_Request* request) {
    return notifying(index, win, request, [&](osc::Extras* extras) {
        get(win, {result, result_count, result_type}, {rank, displacement, count, type}, extras);
    });
}

int accumulate_notify(const void* origin, int origin_count, MPI_Datatype origin_type, int rank,
                      MPI_Aint displacement, int count, MPI_Datatype type, MPI_Op op, int index,
                      MPI_Win win, MPI_Request* request) {
    return notifying(index, win, request, [&](osc::Extras* extras) {
        accumulate(win, {origin, origin_count, origin_type}, {rank, displacement, count, type}, op,
                   extras);
    });
}

int get_accumulate_notify(const void* origin, int origin_count, MPI_Datatype origin_type,
                          void* result, int result_count, MPI_Datatype result_type, int rank,
                          MPI_Aint displacement, int count, MPI_Datatype type, MPI_Op op, int index,
                          MPI_Win win, MPI_Request* request) {
    return notifying(index, win, request, [&](osc::Extras* extras) {
        get_accumulate(win, {origin, origin_count, origin_type},
                       {result, result_count, result_type}, {rank, displacement, count, type}, op,
                       extras);
    });
}

int set_count(MPI_Win win, int count) {
    return guarded(win, [&] { engine_window(win).set_notify_count(count); });
}

int get_count(MPI_Win win, int rank, int* count) {
    return guarded(win, [&] { *count = engine_window(win).notify_count(rank); });
}

int get_value(MPI_Win win, int index, MPI_Count* value) {
    return guarded(
        win, [&] { *value = static_cast<MPI_Count>(engine_window(win).notify_value(index)); });
}

int reset_value(MPI_Win win, int index, MPI_Count* value) {
    return guarded(win, [&] {
        *value = static_cast<MPI_Count>(engine_window(win).reset_notify_value(index));
    });
}

int wait_for_value(MPI_Win win, int index, MPI_Count threshold) {
    return guarded(
        win, [&] { engine_window(win).wait_notify(index, std::max<MPI_Count>(threshold, 0)); });
}

}  // namespace
}  // namespace farside::openmpi

using namespace farside::openmpi;

const farside_notify_calls farside_notify_table{
    .version = FARSIDE_NOTIFY_VERSION,
    .put = put_notify,
    .get = get_notify,
    .accumulate = accumulate_notify,
    .get_accumulate = get_accumulate_notify,
    .set_count = set_count,
    .get_count = get_count,
    .get_value = get_value,
    .reset_value = reset_value,
    .wait = wait_for_value,
};
