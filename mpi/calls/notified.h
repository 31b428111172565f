#pragma once

// What lies between libfarside-notify and whichever host is running.

/// For each call of <farside/notify.h>: its name, ours, how many arguments it has, and which of
/// them is the window.
#define FARSIDE_NOTIFIED_CALLS(X)                                  \
    X(MPIX_Put_notify, put_notify, 9, 9)                           \
    X(MPIX_Get_notify, get_notify, 9, 9)                           \
    X(MPIX_Accumulate_notify, accumulate_notify, 10, 10)           \
    X(MPIX_Get_accumulate_notify, get_accumulate_notify, 13, 13)   \
    X(MPIX_Rput_notify, rput_notify, 10, 9)                        \
    X(MPIX_Rget_notify, rget_notify, 10, 9)                        \
    X(MPIX_Raccumulate_notify, raccumulate_notify, 11, 10)         \
    X(MPIX_Rget_accumulate_notify, rget_accumulate_notify, 14, 13) \
    X(MPIX_Win_set_num_notify, set_num_notify, 3, 1)               \
    X(MPIX_Win_get_num_notify, get_num_notify, 3, 1)               \
    X(MPIX_Win_get_notify_value, get_notify_value, 3, 1)           \
    X(MPIX_Win_reset_notify_value, reset_notify_value, 3, 1)       \
    X(MPIX_Win_wait_notify, wait_notify, 3, 1)                     \
    X(MPIX_Win_timedwait_notify, timedwait_notify, 5, 1)

/// What a host's function returns, having done nothing, for a window that isn't its own.
enum { FARSIDE_FOREIGN_WINDOW = -1 };

/// A host's export: its function for the call of that name, or null.
typedef void* farside_notified_call_t(const char* name);
