#pragma once

// What the osc component hangs on a window of Open MPI's. The notify library reads it too.

#include <mpi.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    /// A bit of the window's flags that Open MPI leaves unused: the window is Farside's.
    FARSIDE_WINDOW_FLAG = 0x8000,
    /// Raise this with any change to this file.
    FARSIDE_NOTIFY_VERSION = 1,
};

/// Notified access, with arguments already checked and a target that isn't MPI_PROC_NULL. A null
/// `request` asks for the plain form. Each returns an error class, which the caller raises.
struct farside_notify_calls {
    int version;  ///< stays first
    int (*put)(const void* origin, int origin_count, MPI_Datatype origin_type, int rank,
               MPI_Aint displacement, int count, MPI_Datatype type, int index, MPI_Win win,
               MPI_Request* request);
    int (*get)(void* result, int result_count, MPI_Datatype result_type, int rank,
               MPI_Aint displacement, int count, MPI_Datatype type, int index, MPI_Win win,
               MPI_Request* request);
    int (*accumulate)(const void* origin, int origin_count, MPI_Datatype origin_type, int rank,
                      MPI_Aint displacement, int count, MPI_Datatype type, MPI_Op op, int index,
                      MPI_Win win, MPI_Request* request);
    int (*get_accumulate)(const void* origin, int origin_count, MPI_Datatype origin_type,
                          void* result, int result_count, MPI_Datatype result_type, int rank,
                          MPI_Aint displacement, int count, MPI_Datatype type, MPI_Op op, int index,
                          MPI_Win win, MPI_Request* request);
    int (*set_count)(MPI_Win win, int count);
    int (*get_count)(MPI_Win win, int rank, int* count);
    int (*get_value)(MPI_Win win, int index, MPI_Count* value);
    int (*reset_value)(MPI_Win win, int index, MPI_Count* value);
    int (*wait)(MPI_Win win, int index, MPI_Count threshold);
};

/// Lies just before the function table that the window points to.
struct farside_module_head {
    void* window;                               ///< the openmpi::Window
    void* engine_window;                        ///< the osc::Window
    void* fast_path;                            ///< its osc::FastPath
    const struct farside_notify_calls* notify;  ///< stays last
};

#ifdef __cplusplus
}
#endif
