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
/// Returns FARSIDE_STANDS_ASIDE if another component is to make it.
enum { FARSIDE_STANDS_ASIDE = 1 << 30 };
int farside_window_create(MPI_Win win, void** base, size_t size, int displacement_unit,
                          MPI_Comm comm, struct opal_info_t* info, int flavor);
int farside_window_free(MPI_Win win);
int farside_attach(MPI_Win win, void* base, size_t size);
int farside_detach(MPI_Win win, const void* base);
int farside_shared_query(MPI_Win win, int rank, size_t* size, int* displacement_unit, void* base);
/// Whether the window takes `value` for an info key.
bool farside_window_takes_hint(MPI_Win win, const char* key, const char* value);

// calls.cpp
/// The rest of a window's table: each entry, the MPI call whose signature it has, and its attempt
/// at load and store.
// clang-format off
#define FARSIDE_OSC_CALLS(X)                                           \
    X(put, Put, try_put)                                               \
    X(get, Get, try_get)                                               \
    X(accumulate, Accumulate, try_accumulate)                          \
    X(get_accumulate, Get_accumulate, try_get_accumulate)              \
    X(fetch_and_op, Fetch_and_op, try_fetch_and_op)                    \
    X(compare_and_swap, Compare_and_swap, try_compare_and_swap)        \
    X(rput, Rput, try_rput)                                            \
    X(rget, Rget, try_rget)                                            \
    X(raccumulate, Raccumulate, no_attempt)                            \
    X(rget_accumulate, Rget_accumulate, no_attempt)                    \
    X(fence, Win_fence, no_attempt)                                    \
    X(post, Win_post, no_attempt)                                      \
    X(start, Win_start, no_attempt)                                    \
    X(complete, Win_complete, no_attempt)                              \
    X(wait, Win_wait, no_attempt)                                      \
    X(test, Win_test, no_attempt)                                      \
    X(lock, Win_lock, no_attempt)                                      \
    X(unlock, Win_unlock, no_attempt)                                  \
    X(lock_all, Win_lock_all, no_attempt)                              \
    X(unlock_all, Win_unlock_all, no_attempt)                          \
    X(sync, Win_sync, no_attempt)                                      \
    X(flush, Win_flush, try_flush)                                     \
    X(flush_all, Win_flush_all, try_flush_all)                         \
    X(flush_local, Win_flush_local, try_flush)                         \
    X(flush_local_all, Win_flush_local_all, try_flush_all)
// clang-format on
#define FARSIDE_DECLARE(entry, call, attempt) extern __typeof__(PMPI_##call)* const farside_##entry;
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
