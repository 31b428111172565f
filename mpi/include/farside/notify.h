/* Notified access: one-sided operations that raise a counter at their target.
 *
 * Build with `pkg-config --cflags --libs farside`, and run under `farside`. Errors go to the
 * window's handler, as those of any MPI call do: MPI_ERR_ARG for a bad index, and MPI_ERR_WIN for a
 * window that isn't Farside's.
 */
#ifndef FARSIDE_NOTIFY_H
#define FARSIDE_NOTIFY_H

#include <mpi.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Collective. Gives this rank `count` counters, all at 0, in place of any that it had. Ranks may
 * give different counts. No notified operation on the window may be in progress. */
int MPIX_Win_set_num_notify(MPI_Win win, MPI_Info info, int count);

/* How many counters `rank` has: 0 before MPIX_Win_set_num_notify, and for MPI_PROC_NULL. */
int MPIX_Win_get_num_notify(MPI_Win win, int rank, int* count);

/* Reads one of this rank's counters. It makes progress, so a loop may poll with it. */
int MPIX_Win_get_notify_value(MPI_Win win, int index, MPI_Count* value);

/* Reads one of this rank's counters and zeroes it, in one atomic step. */
int MPIX_Win_reset_notify_value(MPI_Win win, int index, MPI_Count* value);

/* Waits until one of this rank's counters is at least `threshold`. */
int MPIX_Win_wait_notify(MPI_Win win, int index, MPI_Count threshold);

/* The same, for at most `milliseconds`. `flag` says whether the counter got there. */
int MPIX_Win_timedwait_notify(MPI_Win win, int index, MPI_Count threshold, int milliseconds,
                              int* flag);

/* Each of these is the MPI operation of the same name, and completes at the origin as that does.
 * Once all of its data has been written or read at the target, the target's counter `index` rises
 * by one, with no further call by the origin. */

int MPIX_Put_notify(const void* origin_addr, int origin_count, MPI_Datatype origin_datatype,
                    int target_rank, MPI_Aint target_disp, int target_count,
                    MPI_Datatype target_datatype, int index, MPI_Win win);

int MPIX_Get_notify(void* origin_addr, int origin_count, MPI_Datatype origin_datatype,
                    int target_rank, MPI_Aint target_disp, int target_count,
                    MPI_Datatype target_datatype, int index, MPI_Win win);

int MPIX_Accumulate_notify(const void* origin_addr, int origin_count, MPI_Datatype origin_datatype,
                           int target_rank, MPI_Aint target_disp, int target_count,
                           MPI_Datatype target_datatype, MPI_Op op, int index, MPI_Win win);

int MPIX_Get_accumulate_notify(const void* origin_addr, int origin_count,
                               MPI_Datatype origin_datatype, void* result_addr, int result_count,
                               MPI_Datatype result_datatype, int target_rank, MPI_Aint target_disp,
                               int target_count, MPI_Datatype target_datatype, MPI_Op op, int index,
                               MPI_Win win);

int MPIX_Rput_notify(const void* origin_addr, int origin_count, MPI_Datatype origin_datatype,
                     int target_rank, MPI_Aint target_disp, int target_count,
                     MPI_Datatype target_datatype, int index, MPI_Win win, MPI_Request* request);

int MPIX_Rget_notify(void* origin_addr, int origin_count, MPI_Datatype origin_datatype,
                     int target_rank, MPI_Aint target_disp, int target_count,
                     MPI_Datatype target_datatype, int index, MPI_Win win, MPI_Request* request);

int MPIX_Raccumulate_notify(const void* origin_addr, int origin_count, MPI_Datatype origin_datatype,
                            int target_rank, MPI_Aint target_disp, int target_count,
                            MPI_Datatype target_datatype, MPI_Op op, int index, MPI_Win win,
                            MPI_Request* request);

int MPIX_Rget_accumulate_notify(const void* origin_addr, int origin_count,
                                MPI_Datatype origin_datatype, void* result_addr, int result_count,
                                MPI_Datatype result_datatype, int target_rank, MPI_Aint target_disp,
                                int target_count, MPI_Datatype target_datatype, MPI_Op op,
                                int index, MPI_Win win, MPI_Request* request);

#ifdef __cplusplus
}
#endif

#endif
