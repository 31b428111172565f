// libfarside-notify: the calls of <farside/notify.h>, which it passes to the host that is running.
// It links neither Farside nor MPI, so one copy serves every MPI, and a program built with it
// starts without `farside` too.

#define _GNU_SOURCE
#include <stdbool.h>
#include <stdio.h>

#include "mpi/any_abi.h"
#include "mpi/calls/notified.h"

static void* find_in_host(const char* name) {
    farside_notified_call_t* find = dlsym(RTLD_DEFAULT, "farside_notified_call");
    return find ? find(name) : NULL;
}

/// Raises MPI_ERR_WIN.
static int refuse_window(word_t win, const char* function) {
    const enum farside_abi abi = abi_of(RTLD_DEFAULT);
    const int error = (int[]){53, 45, 56}[abi];
    const word_t fatal = (word_t[]){(word_t)dlsym(RTLD_DEFAULT, "ompi_mpi_errors_are_fatal"),
                                    0x54000000, 0x141}[abi];
    int (*get_handler)(word_t, word_t*) = dlsym(RTLD_DEFAULT, "PMPI_Win_get_errhandler");
    int (*free_handler)(word_t*) = dlsym(RTLD_DEFAULT, "PMPI_Errhandler_free");
    int (*call_handler)(word_t, int) = dlsym(RTLD_DEFAULT, "PMPI_Win_call_errhandler");
    word_t handler = 0;
    // If it is no window at all, that has raised the error.
    if (!get_handler || get_handler(win, &handler) != 0) return error;
    if (handler == fatal) {
        (void)fprintf(stderr,
                      "farside: %s: the window is not Farside's.\n  Start the job with \"farside "
                      "mpirun ...\", and choose no other osc component.\n",
                      function);
    }
    free_handler(&handler);
    call_handler(win, error);
    return error;
}

#define DEFINE(name, ours, words, window)                                               \
    EXPORTED int name(WORDS_##words(PARAMETER)) {                                       \
        static int (*_Atomic host)(WORDS_##words(PARAMETER));                           \
        if (!host) host = find_in_host(#name);                                          \
        const int code = host ? host(WORDS_##words(ARGUMENT)) : FARSIDE_FOREIGN_WINDOW; \
        return code == FARSIDE_FOREIGN_WINDOW ? refuse_window(a##window, #name) : code; \
    }
FARSIDE_NOTIFIED_CALLS(DEFINE)
