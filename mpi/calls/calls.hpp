#pragma once

// One function for each MPI call on a window. Each has its namesake's parameters, with a Window in
// place of the handle, checks them all, and throws nothing. It explains an error, and returns its
// class for the caller to raise.

#include "mpi/window/window.hpp"

#pragma GCC visibility push(hidden)

namespace farside::mpi {

// An operation's own buffer, and then its target.
#define FARSIDE_ORIGIN const void *origin, MPI_Count origin_count, MPI_Datatype origin_type
#define FARSIDE_RESULT void *result, MPI_Count result_count, MPI_Datatype result_type
#define FARSIDE_TARGET int rank, MPI_Aint displacement, MPI_Count count, MPI_Datatype type

// operations.cpp
int put(FARSIDE_ORIGIN, FARSIDE_TARGET, Window& window);
int get(FARSIDE_RESULT, FARSIDE_TARGET, Window& window);
int accumulate(FARSIDE_ORIGIN, FARSIDE_TARGET, MPI_Op op, Window& window);
int get_accumulate(FARSIDE_ORIGIN, FARSIDE_RESULT, FARSIDE_TARGET, MPI_Op op, Window& window);
int fetch_and_op(const void* origin, void* result, MPI_Datatype type, int rank,
                 MPI_Aint displacement, MPI_Op op, Window& window);
int compare_and_swap(const void* origin, const void* expected, void* result, MPI_Datatype type,
                     int rank, MPI_Aint displacement, Window& window);
int rput(FARSIDE_ORIGIN, FARSIDE_TARGET, Window& window, MPI_Request* request);
int rget(FARSIDE_RESULT, FARSIDE_TARGET, Window& window, MPI_Request* request);
int raccumulate(FARSIDE_ORIGIN, FARSIDE_TARGET, MPI_Op op, Window& window, MPI_Request* request);
int rget_accumulate(FARSIDE_ORIGIN, FARSIDE_RESULT, FARSIDE_TARGET, MPI_Op op, Window& window,
                    MPI_Request* request);

int put_notify(FARSIDE_ORIGIN, FARSIDE_TARGET, int index, Window& window);
int get_notify(FARSIDE_RESULT, FARSIDE_TARGET, int index, Window& window);
int accumulate_notify(FARSIDE_ORIGIN, FARSIDE_TARGET, MPI_Op op, int index, Window& window);
int get_accumulate_notify(FARSIDE_ORIGIN, FARSIDE_RESULT, FARSIDE_TARGET, MPI_Op op, int index,
                          Window& window);
int rput_notify(FARSIDE_ORIGIN, FARSIDE_TARGET, int index, Window& window, MPI_Request* request);
int rget_notify(FARSIDE_RESULT, FARSIDE_TARGET, int index, Window& window, MPI_Request* request);
int raccumulate_notify(FARSIDE_ORIGIN, FARSIDE_TARGET, MPI_Op op, int index, Window& window,
                       MPI_Request* request);
int rget_accumulate_notify(FARSIDE_ORIGIN, FARSIDE_RESULT, FARSIDE_TARGET, MPI_Op op, int index,
                           Window& window, MPI_Request* request);

// synchronisation.cpp. Those that open an epoch are told where the program called them.
int fence(CallSite site, int assertions, Window& window);
int post(CallSite site, MPI_Group group, int assertions, Window& window);
int start(CallSite site, MPI_Group group, int assertions, Window& window);
int complete(Window& window);
int wait(Window& window);
int test(Window& window, int* flag);
int lock(CallSite site, int kind, int rank, int assertions, Window& window);
int unlock(int rank, Window& window);
int lock_all(CallSite site, int assertions, Window& window);
int unlock_all(Window& window);
int sync(Window& window);
int flush(int rank, Window& window);
int flush_all(Window& window);
int flush_local(int rank, Window& window);
int flush_local_all(Window& window);

// windows.cpp
int attach(Window& window, void* base, MPI_Aint size);
int detach(Window& window, const void* base);
int shared_query(Window& window, int rank, MPI_Aint* size, int* displacement_unit, void* base);
int shared_query_c(Window& window, int rank, MPI_Aint* size, MPI_Aint* displacement_unit,
                   void* base);
int get_group(Window& window, MPI_Group* group);
int get_info(Window& window, MPI_Info* info);
int set_info(Window& window, MPI_Info info);
int set_num_notify(Window& window, MPI_Info info, int count);
int get_num_notify(Window& window, int rank, int* count);
int get_notify_value(Window& window, int index, MPI_Count* value);
int reset_notify_value(Window& window, int index, MPI_Count* value);
int wait_notify(Window& window, int index, MPI_Count threshold);
int timedwait_notify(Window& window, int index, MPI_Count threshold, int milliseconds, int* flag);

}  // namespace farside::mpi

#pragma GCC visibility pop
