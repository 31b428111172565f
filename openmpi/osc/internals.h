#pragma once

// The parts of Open MPI that the osc component needs, whose own headers compile only as C.

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(hidden)

struct opal_hash_table_t;
struct opal_info_t;

// ---- Windows: window_internals.c

/// Where a window keeps the address of its function table, and where that has MPI_Put.
extern const size_t farside_table_offset;
extern const size_t farside_put_offset;

enum { FARSIDE_MODULE_SIZE = 512 };
/// Gives the window the default hints, and a function table at the start of `room`.
void farside_module_install(MPI_Win win, void* room);
void farside_module_remove(MPI_Win win);
bool farside_window_is_ours(MPI_Win win);
/// Runs the window's error handler as the binding of `call` would, and returns the class.
int farside_window_raise(MPI_Win win, int error_class, const char* call);

MPI_Group farside_window_group(MPI_Win win);

/// MPI_Win_free discards a window's info and Fortran handle even when it fails. This saves both, at
/// the price that MPI_Win_c2f is wrong until the returned handle is restored.
int farside_window_survive_free(MPI_Win win);
void farside_window_restore_handle(MPI_Win win, int fortran_handle);

// ---- Info: info_internals.c

/// Before the first window. farside_window_takes_hint() will judge changes to the key.
void farside_hint_declare(const char* key, const char* default_value);
/// After the last window.
void farside_hints_forget(void);
/// Gives the window those subscriptions and defaults. `own_table` keeps its own meanwhile.
void farside_info_lend(MPI_Win win, struct opal_hash_table_t* own_table);
void farside_info_take_back(MPI_Win win, const struct opal_hash_table_t* own_table);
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

// ---- Datatypes: datatype_internals.c

bool farside_datatype_is_committed(MPI_Datatype type);
/// As MPI_Type_get_contents, but lends the types.
bool farside_datatype_contents(MPI_Datatype type, int integer_count, int* integers,
                               int address_count, MPI_Aint* addresses, int type_count,
                               MPI_Datatype* types);

// ---- Everything else: runtime_internals.c

int farside_group_size(MPI_Group group);
/// Identifies a process: its job in the high half, its rank there in the low half.
uint64_t farside_group_member(MPI_Group group, int rank);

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
