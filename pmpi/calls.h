#pragma once

// What lies between the front, the choice of host, and a back end.

/// The calls that the front exports as MPI_x and as PMPI_x, with the number of arguments of each.
// clang-format off
#define FARSIDE_MPI_CALLS(X)                                                                       \
    X(Init, 2) X(Init_thread, 4) X(Finalize, 0) X(Alloc_mem, 3) X(Free_mem, 1)                     \
    X(Win_create, 6) X(Win_create_c, 6) X(Win_allocate, 6) X(Win_allocate_c, 6)                    \
    X(Win_allocate_shared, 6) X(Win_allocate_shared_c, 6) X(Win_create_dynamic, 3) X(Win_free, 1)  \
    X(Win_get_attr, 4) X(Win_get_group, 2) X(Win_get_info, 2) X(Win_set_info, 2)                   \
    X(Win_attach, 3) X(Win_detach, 2) X(Win_shared_query, 5) X(Win_shared_query_c, 5)              \
    X(Put, 8) X(Put_c, 8) X(Get, 8) X(Get_c, 8) X(Accumulate, 9) X(Accumulate_c, 9)                \
    X(Get_accumulate, 12) X(Get_accumulate_c, 12) X(Fetch_and_op, 7) X(Compare_and_swap, 7)        \
    X(Rput, 9) X(Rput_c, 9) X(Rget, 9) X(Rget_c, 9) X(Raccumulate, 10) X(Raccumulate_c, 10)        \
    X(Rget_accumulate, 13) X(Rget_accumulate_c, 13)                                                \
    X(Win_fence, 2) X(Win_post, 3) X(Win_start, 3) X(Win_complete, 1) X(Win_wait, 1)               \
    X(Win_test, 2) X(Win_lock, 4) X(Win_unlock, 2) X(Win_lock_all, 2) X(Win_unlock_all, 1)         \
    X(Win_sync, 1) X(Win_flush, 2) X(Win_flush_all, 1) X(Win_flush_local, 2)                       \
    X(Win_flush_local_all, 1) X(Wait, 2) X(Waitany, 4) X(Waitall, 3) X(Waitsome, 5) X(Test, 3)     \
    X(Testany, 5) X(Testall, 4) X(Testsome, 5) X(Session_init, 3) X(Session_finalize, 1)   \
    X(Abort, 2)
// clang-format on

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/// The front's: the MPI's own definition of a symbol, or null.
void* farside_stock_symbol(const char* name);

/// The choice's: what is to serve the call of that name, or null for the MPI's own. The first call
/// prepares the process for its host.
void* farside_chosen_call(const char* name);

/// A host's: its function for the call of that name, or null. `stock` is farside_stock_symbol().
void* farside_host_call(const char* name, void* (*stock)(const char*));

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
