// libfarside-notify: the bindings of <farside/notify.h>. Like Open MPI's own, they check arguments,
// call through the window, and raise errors. Nothing of Farside's is linked, so a program built
// with them starts without `farside` too.

#include <ompi_config.h>
// Open MPI's configuration comes before its other headers.
#include <ompi/datatype/ompi_datatype.h>
#include <ompi/request/request.h>
#include <ompi/win/win.h>
#include <stdio.h>

#pragma GCC visibility push(default)
#include "openmpi/include/farside/notify.h"
#pragma GCC visibility pop
#include "openmpi/module.h"

static const struct farside_notify_calls* calls_of(MPI_Win win) {
    return ((const struct farside_module_head*)win->w_osc_module - 1)->notify;
}

static int refuse_window(MPI_Win win, const char* function, const char* reason) {
    if (win->error_handler == MPI_ERRORS_ARE_FATAL) {
        (void)fprintf(stderr, "farside: %s: %s\n", function, reason);
    }
    return MPI_ERR_WIN;
}

static inline int check_window(MPI_Win win, const char* function) {
    OMPI_ERR_INIT_FINALIZE(function);
    if (ompi_win_invalid(win)) return MPI_ERR_WIN;
    if (!(win->w_flags & FARSIDE_WINDOW_FLAG)) {
        return refuse_window(win, function,
                             "the window is not Farside's.\n  Start the job with \"farside mpirun "
                             "...\", and choose no other osc component.");
    }
    if (calls_of(win)->version != FARSIDE_NOTIFY_VERSION) {
        return refuse_window(win, function,
                             "libfarside-notify and the running Farside differ in version.\n  Use "
                             "the library that was installed with the \"farside\" command.");
    }
    return MPI_SUCCESS;
}

static inline int raise_if_error(int error, MPI_Win win, const char* function) {
    if (OPAL_LIKELY(error == MPI_SUCCESS)) return MPI_SUCCESS;
    if (ompi_win_invalid(win)) {
        OMPI_ERRHANDLER_INVOKE(MPI_COMM_WORLD, error, function);
    } else {
        OMPI_ERRHANDLER_INVOKE(win, error, function);
    }
    return error;
}

static inline int check_rank(MPI_Win win, int rank) {
    return rank != MPI_PROC_NULL && ompi_win_peer_invalid(win, rank) ? MPI_ERR_RANK : MPI_SUCCESS;
}

static inline int check_data(int count, MPI_Datatype type) {
    if (count < 0) return MPI_ERR_COUNT;
    const bool usable = type && type != MPI_DATATYPE_NULL && ompi_datatype_is_committed(type) &&
                        ompi_datatype_is_valid(type);
    return usable ? MPI_SUCCESS : MPI_ERR_TYPE;
}

/// What all operations have in common.
struct operation {
    const char* function;
    MPI_Win win;
    int local_count;
    MPI_Datatype local_type;
    int rank;
    MPI_Aint displacement;
    int count;
    MPI_Datatype type;
    bool wants_request;
    MPI_Request* request;
};

/// Also sets the request to what it should be if the operation goes no further.
static inline int check_operation(struct operation call) {
    if (call.request) *call.request = MPI_REQUEST_NULL;
    int error = check_window(call.win, call.function);
    if (!error) error = check_rank(call.win, call.rank);
    if (!error) error = check_data(call.local_count, call.local_type);
    if (!error) error = check_data(call.count, call.type);
    if (error) return error;
    if (call.displacement < 0 && call.win->w_flavor != MPI_WIN_FLAVOR_DYNAMIC) return MPI_ERR_DISP;
    if (call.wants_request && !call.request) return MPI_ERR_ARG;
    if (call.request && call.rank == MPI_PROC_NULL) *call.request = &ompi_request_empty;
    return MPI_SUCCESS;
}

static inline int put(const void* origin, int index, struct operation call) {
    int error = check_operation(call);
    if (!error && call.rank != MPI_PROC_NULL) {
        error = calls_of(call.win)->put(origin, call.local_count, call.local_type, call.rank,
                                        call.displacement, call.count, call.type, index, call.win,
                                        call.request);
    }
    return raise_if_error(error, call.win, call.function);
}

static inline int get(void* result, int index, struct operation call) {
    int error = check_operation(call);
    if (!error && call.rank != MPI_PROC_NULL) {
        error = calls_of(call.win)->get(result, call.local_count, call.local_type, call.rank,
                                        call.displacement, call.count, call.type, index, call.win,
                                        call.request);
    }
    return raise_if_error(error, call.win, call.function);
}

static inline int accumulate(const void* origin, MPI_Op op, int index, struct operation call) {
    int error = check_operation(call);
    if (!error && op == MPI_NO_OP) error = MPI_ERR_OP;
    if (!error && call.rank != MPI_PROC_NULL) {
        error = calls_of(call.win)->accumulate(origin, call.local_count, call.local_type, call.rank,
                                               call.displacement, call.count, call.type, op, index,
                                               call.win, call.request);
    }
    return raise_if_error(error, call.win, call.function);
}

/// The local data of `call` is the result.
static inline int get_accumulate(const void* origin, int origin_count, MPI_Datatype origin_type,
                                 void* result, MPI_Op op, int index, struct operation call) {
    int error = check_operation(call);
    if (!error && op != MPI_NO_OP) error = check_data(origin_count, origin_type);
    if (!error && call.rank != MPI_PROC_NULL) {
        error = calls_of(call.win)->get_accumulate(
            origin, origin_count, origin_type, result, call.local_count, call.local_type, call.rank,
            call.displacement, call.count, call.type, op, index, call.win, call.request);
    }
    return raise_if_error(error, call.win, call.function);
}

int MPIX_Put_notify(const void* origin_addr, int origin_count, MPI_Datatype origin_datatype,
                    int target_rank, MPI_Aint target_disp, int target_count,
                    MPI_Datatype target_datatype, int index, MPI_Win win) {
    return put(origin_addr, index,
               (struct operation){__func__, win, origin_count, origin_datatype, target_rank,
                                  target_disp, target_count, target_datatype, false, NULL});
}

int MPIX_Rput_notify(const void* origin_addr, int origin_count, MPI_Datatype origin_datatype,
                     int target_rank, MPI_Aint target_disp, int target_count,
                     MPI_Datatype target_datatype, int index, MPI_Win win, MPI_Request* request) {
    return put(origin_addr, index,
               (struct operation){__func__, win, origin_count, origin_datatype, target_rank,
                                  target_disp, target_count, target_datatype, true, request});
}

int MPIX_Get_notify(void* origin_addr, int origin_count, MPI_Datatype origin_datatype,
                    int target_rank, MPI_Aint target_disp, int target_count,
                    MPI_Datatype target_datatype, int index, MPI_Win win) {
    return get(origin_addr, index,
               (struct operation){__func__, win, origin_count, origin_datatype, target_rank,
                                  target_disp, target_count, target_datatype, false, NULL});
}

int MPIX_Rget_notify(void* origin_addr, int origin_count, MPI_Datatype origin_datatype,
                     int target_rank, MPI_Aint target_disp, int target_count,
                     MPI_Datatype target_datatype, int index, MPI_Win win, MPI_Request* request) {
    return get(origin_addr, index,
               (struct operation){__func__, win, origin_count, origin_datatype, target_rank,
                                  target_disp, target_count, target_datatype, true, request});
}

int MPIX_Accumulate_notify(const void* origin_addr, int origin_count, MPI_Datatype origin_datatype,
                           int target_rank, MPI_Aint target_disp, int target_count,
                           MPI_Datatype target_datatype, MPI_Op op, int index, MPI_Win win) {
    return accumulate(origin_addr, op, index,
                      (struct operation){__func__, win, origin_count, origin_datatype, target_rank,
                                         target_disp, target_count, target_datatype, false, NULL});
}

int MPIX_Raccumulate_notify(const void* origin_addr, int origin_count, MPI_Datatype origin_datatype,
                            int target_rank, MPI_Aint target_disp, int target_count,
                            MPI_Datatype target_datatype, MPI_Op op, int index, MPI_Win win,
                            MPI_Request* request) {
    return accumulate(
        origin_addr, op, index,
        (struct operation){__func__, win, origin_count, origin_datatype, target_rank, target_disp,
                           target_count, target_datatype, true, request});
}

int MPIX_Get_accumulate_notify(const void* origin_addr, int origin_count,
                               MPI_Datatype origin_datatype, void* result_addr, int result_count,
                               MPI_Datatype result_datatype, int target_rank, MPI_Aint target_disp,
                               int target_count, MPI_Datatype target_datatype, MPI_Op op, int index,
                               MPI_Win win) {
    return get_accumulate(
        origin_addr, origin_count, origin_datatype, result_addr, op, index,
        (struct operation){__func__, win, result_count, result_datatype, target_rank, target_disp,
                           target_count, target_datatype, false, NULL});
}

int MPIX_Rget_accumulate_notify(const void* origin_addr, int origin_count,
                                MPI_Datatype origin_datatype, void* result_addr, int result_count,
                                MPI_Datatype result_datatype, int target_rank, MPI_Aint target_disp,
                                int target_count, MPI_Datatype target_datatype, MPI_Op op,
                                int index, MPI_Win win, MPI_Request* request) {
    return get_accumulate(
        origin_addr, origin_count, origin_datatype, result_addr, op, index,
        (struct operation){__func__, win, result_count, result_datatype, target_rank, target_disp,
                           target_count, target_datatype, true, request});
}

int MPIX_Win_set_num_notify(MPI_Win win, MPI_Info info, int count) {
    int error = check_window(win, __func__);
    if (!error && (!info || ompi_info_is_freed(info))) error = MPI_ERR_INFO;
    if (!error) error = calls_of(win)->set_count(win, count);
    return raise_if_error(error, win, __func__);
}

int MPIX_Win_get_num_notify(MPI_Win win, int rank, int* count) {
    int error = check_window(win, __func__);
    if (!error) error = count ? check_rank(win, rank) : MPI_ERR_ARG;
    if (!error && rank == MPI_PROC_NULL) {
        *count = 0;
    } else if (!error) {
        error = calls_of(win)->get_count(win, rank, count);
    }
    return raise_if_error(error, win, __func__);
}

int MPIX_Win_get_notify_value(MPI_Win win, int index, MPI_Count* value) {
    int error = check_window(win, __func__);
    if (!error) error = value ? calls_of(win)->get_value(win, index, value) : MPI_ERR_ARG;
    return raise_if_error(error, win, __func__);
}

int MPIX_Win_reset_notify_value(MPI_Win win, int index, MPI_Count* value) {
    int error = check_window(win, __func__);
    if (!error) error = value ? calls_of(win)->reset_value(win, index, value) : MPI_ERR_ARG;
    return raise_if_error(error, win, __func__);
}

int MPIX_Win_wait_notify(MPI_Win win, int index, MPI_Count threshold) {
    int error = check_window(win, __func__);
    if (!error) error = calls_of(win)->wait(win, index, threshold);
    return raise_if_error(error, win, __func__);
}
