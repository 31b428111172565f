#pragma once

// The parts of Open MPI that the osc component needs, whose own headers compile only as C.

#include <stdbool.h>
#include <stdint.h>

#include "openmpi/module.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(hidden)

struct opal_info_t;

// ---- Windows: window_internals.c

/// Where a window keeps the address of its function table.
extern const size_t farside_table_offset;

/// Gives the window a function table and the default hints. Null if there is no memory.
struct farside_module_head* farside_module_install(MPI_Win win);
void farside_module_remove(MPI_Win win);

MPI_Group farside_window_group(MPI_Win win);
bool farside_window_errors_are_fatal(MPI_Win win);

/// MPI_Win_free discards a window's info and Fortran handle even when it fails. This saves both, at
/// the price that MPI_Win_c2f is wrong until the returned handle is restored.
int farside_window_survive_free(MPI_Win win);
void farside_window_restore_handle(MPI_Win win, int fortran_handle);

// ---- Info: info_internals.c

/// Before the first window. farside_window_takes_hint() will judge changes to the key.
void farside_hint_declare(const char* key, const char* default_value);
/// After the last window.
void farside_hints_forget(void);
/// Sets what MPI_Win_get_info gives for `key`.
void farside_window_publish_hint(MPI_Win win, const char* key, const char* value);

/// `value` has room for MPI_MAX_INFO_VAL + 1 characters.
bool farside_info_get(struct opal_info_t* info, const char* key, char* value);
/// Open MPI parses `accumulate_ops` before any component sees it, and may crash on a bad value.
/// This makes it pass such a value on.
void farside_tolerate_bad_accumulate_ops(void);

// ---- Requests: request_internals.c

extern const size_t farside_request_size;
MPI_Request farside_request_construct(void* memory, void* owner);
void farside_request_destruct(MPI_Request request);
void farside_request_start(MPI_Request request, MPI_Win win);
void farside_request_complete(MPI_Request request, int error_class);
/// From now on the request's error is raised on MPI_COMM_WORLD.
void farside_request_forget_window(MPI_Request request);
/// Complete from the start, and shared: freeing it does nothing.
extern struct ompi_request_t* const farside_finished_request;

// ---- Everything else: runtime_internals.c

int farside_group_size(MPI_Group group);
int farside_group_rank(MPI_Group group);
/// Identifies a process: its job in the high half, its rank there in the low half.
uint64_t farside_group_member(MPI_Group group, int rank);
MPI_Group farside_comm_group(MPI_Comm comm);

// Collectives that neither profiling tools nor the communicator's error handler see. They return
// whether they succeeded. Sizes are in bytes, and the root is rank 0.
bool farside_allgather(MPI_Comm comm, const void* mine, void* all, int size);
bool farside_allreduce_max(MPI_Comm comm, uint64_t* values, int count);
bool farside_gather(MPI_Comm comm, const void* mine, void* all, int size);
bool farside_gatherv(MPI_Comm comm, const void* mine, int size, void* all, const int* sizes,
                     const int* offsets);

void farside_progress(void);
void farside_progress_register(int (*callback)(void));
void farside_progress_unregister(int (*callback)(void));

int farside_ranks_on_node(void);
bool farside_yields_when_idle(void);
/// Makes Open MPI's own waits give up the core from now on.
void farside_yield_when_idle(void);
/// Whether MPI_Finalize has run the last of the program's callbacks.
bool farside_program_is_over(void);

// ---- MPI_T: component_internals.c

/// farside_counter_value(`counter`) gives its value.
void farside_declare_counter(const char* name, const char* help, bool counts_bytes, size_t counter);
/// farside_wait_seconds() gives its value.
void farside_declare_wait_timer(const char* name, const char* help);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
