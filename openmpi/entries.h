#pragma once

// The C++ functions that Open MPI calls, through the tables in the C files. None throws. Those that
// return an int give an MPI error class, which Open MPI's bindings raise.

#include <stdbool.h>

#include "openmpi/module.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(hidden)

struct opal_info_t;

// component.cpp
void farside_component_register(void);
/// Returns the component's priority.
int farside_component_init(bool thread_multiple);
/// Runs as the last step of MPI_Init.
void farside_component_ready(void);
void farside_component_finalize(void);

// window.cpp
int farside_window_create(MPI_Win win, void** base, size_t size, int displacement_unit,
                          MPI_Comm comm, struct opal_info_t* info, int flavor);
int farside_window_free(MPI_Win win);
int farside_attach(MPI_Win win, void* base, size_t size);
int farside_detach(MPI_Win win, const void* base);
int farside_shared_query(MPI_Win win, int rank, size_t* size, int* displacement_unit, void* base);
/// Whether the window takes `value` for an info key.
bool farside_window_takes_hint(MPI_Win win, const char* key, const char* value);

// operations.cpp
int farside_put(const void* origin, int origin_count, MPI_Datatype origin_type, int rank,
                MPI_Aint displacement, int count, MPI_Datatype type, MPI_Win win);
int farside_get(void* result, int result_count, MPI_Datatype result_type, int rank,
                MPI_Aint displacement, int count, MPI_Datatype type, MPI_Win win);
int farside_accumulate(const void* origin, int origin_count, MPI_Datatype origin_type, int rank,
                       MPI_Aint displacement, int count, MPI_Datatype type, MPI_Op op, MPI_Win win);
int farside_get_accumulate(const void* origin, int origin_count, MPI_Datatype origin_type,
                           void* result, int result_count, MPI_Datatype result_type, int rank,
                           MPI_Aint displacement, int count, MPI_Datatype type, MPI_Op op,
                           MPI_Win win);
int farside_fetch_and_op(const void* origin, void* result, MPI_Datatype type, int rank,
                         MPI_Aint displacement, MPI_Op op, MPI_Win win);
int farside_compare_and_swap(const void* origin, const void* expected, void* result,
                             MPI_Datatype type, int rank, MPI_Aint displacement, MPI_Win win);
int farside_rput(const void* origin, int origin_count, MPI_Datatype origin_type, int rank,
                 MPI_Aint displacement, int count, MPI_Datatype type, MPI_Win win,
                 MPI_Request* request);
int farside_rget(void* result, int result_count, MPI_Datatype result_type, int rank,
                 MPI_Aint displacement, int count, MPI_Datatype type, MPI_Win win,
                 MPI_Request* request);
int farside_raccumulate(const void* origin, int origin_count, MPI_Datatype origin_type, int rank,
                        MPI_Aint displacement, int count, MPI_Datatype type, MPI_Op op, MPI_Win win,
                        MPI_Request* request);
int farside_rget_accumulate(const void* origin, int origin_count, MPI_Datatype origin_type,
                            void* result, int result_count, MPI_Datatype result_type, int rank,
                            MPI_Aint displacement, int count, MPI_Datatype type, MPI_Op op,
                            MPI_Win win, MPI_Request* request);

// notified_access.cpp
extern const struct farside_notify_calls farside_notify_table;

// epochs.cpp
int farside_fence(int assertions, MPI_Win win);
int farside_post(MPI_Group group, int assertions, MPI_Win win);
int farside_start(MPI_Group group, int assertions, MPI_Win win);
int farside_complete(MPI_Win win);
int farside_wait(MPI_Win win);
int farside_test(MPI_Win win, int* flag);
int farside_lock(int kind, int rank, int assertions, MPI_Win win);
int farside_unlock(int rank, MPI_Win win);
int farside_lock_all(int assertions, MPI_Win win);
int farside_unlock_all(MPI_Win win);
int farside_sync(MPI_Win win);
int farside_flush(int rank, MPI_Win win);
int farside_flush_all(MPI_Win win);
int farside_flush_local(int rank, MPI_Win win);
int farside_flush_local_all(MPI_Win win);

// requests.cpp
/// `owner` is as given to farside_request_construct().
void farside_request_freed(void* owner);

// performance_variables.cpp
unsigned long long farside_counter_value(size_t counter);
double farside_wait_seconds(void);
/// A tool has taken, or given up, a handle on the time spent waiting.
void farside_wait_seconds_wanted(bool wanted);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
