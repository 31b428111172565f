#pragma once

// The parts of Open MPI that the osc component needs, whose own headers compile only as C.

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(hidden)

struct opal_info_t;

// ---- Windows: window_internals.c

/// Where a window keeps the address of its function table.
extern const size_t farside_table_offset;

enum { FARSIDE_MODULE_SIZE = 512 };
/// Gives the window a function table at the start of `room`, or with null none.
void farside_module_install(MPI_Win win, void* room);
/// As the bindings make one, but with the component's own error class, which it doesn't raise.
int farside_window_make(int flavor, void* base, size_t size, int displacement_unit, MPI_Info info,
                        MPI_Comm comm, MPI_Win* win);
/// Runs the window's error handler as the binding of `call` would, and returns the class.
int farside_window_raise(MPI_Win win, int error_class, const char* call);

MPI_Group farside_window_group(MPI_Win win);

// ---- Info: info_internals.c

/// Has Open MPI's bindings report `value` for `key`, and ask farside_window_takes_hint() of a
/// change.
void farside_window_subscribe(MPI_Win win, const char* key, const char* value);
/// `value` has room for MPI_MAX_INFO_VAL + 1 characters.
bool farside_info_get(struct opal_info_t* info, const char* key, char* value);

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
