#pragma once

// The C++ functions that Open MPI calls, through the tables in the C files. None throws. Those that
// return an int give an MPI error class, which Open MPI's bindings raise.

#include "openmpi/osc/internals.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(hidden)

// component.cpp
void farside_component_register(void);
/// Returns the component's priority.
int farside_component_init(bool thread_multiple);
/// Runs as the last step of MPI_Init.
void farside_component_ready(void);
void farside_component_finalize(bool was_outbid);

// window.cpp
int farside_window_create(MPI_Win win, void** base, size_t size, int displacement_unit,
                          MPI_Comm comm, struct opal_info_t* info, int flavor);
int farside_window_free(MPI_Win win);
int farside_attach(MPI_Win win, void* base, size_t size);
int farside_shared_query(MPI_Win win, int rank, size_t* size, int* displacement_unit, void* base);
/// Whether the window takes `value` for an info key.
bool farside_window_takes_hint(MPI_Win win, const char* key, const char* value);

/// The rest of a window's table, whose entries have the signatures of MPI's own calls.
// clang-format off
#define FARSIDE_OSC_CALLS(X)                                                                       \
    X(put, Put) X(get, Get) X(accumulate, Accumulate) X(get_accumulate, Get_accumulate)            \
    X(fetch_and_op, Fetch_and_op) X(compare_and_swap, Compare_and_swap) X(rput, Rput)              \
    X(rget, Rget) X(raccumulate, Raccumulate) X(rget_accumulate, Rget_accumulate)                  \
    X(fence, Win_fence) X(post, Win_post) X(start, Win_start) X(complete, Win_complete)            \
    X(wait, Win_wait) X(test, Win_test) X(lock, Win_lock) X(unlock, Win_unlock)                    \
    X(lock_all, Win_lock_all) X(unlock_all, Win_unlock_all) X(sync, Win_sync) X(flush, Win_flush)  \
    X(flush_all, Win_flush_all) X(flush_local, Win_flush_local)                                    \
    X(flush_local_all, Win_flush_local_all) X(win_detach, Win_detach)
// clang-format on
#define FARSIDE_DECLARE(entry, call) extern __typeof__(PMPI_##call)* const farside_##entry;
FARSIDE_OSC_CALLS(FARSIDE_DECLARE)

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
