// libfarside-notify: the calls of <farside/notify.h>, which it passes to the host that is running.
// It links neither Farside nor MPI, so one copy serves every MPI, and a program built with it
// starts without `farside` too.

#define _GNU_SOURCE
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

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

// The rest is for the Fortran and Python modules.

/// Makes the call of that name with the first of 14 `words`. Returns -1 if there is none.
EXPORTED int farside_notify_invoke(const char* name, const word_t* words) {
#define ELEMENT(argument) words[INDEX_##argument]
#define INDEX(argument) INDEX_##argument
    enum { WORDS_14(INDEX) };
#define INVOKE(call, ours, count, window) \
    if (strcmp(name, #call) == 0) return call(WORDS_##count(ELEMENT));
    FARSIDE_NOTIFIED_CALLS(INVOKE)
    return -1;
}

enum Conversion { WIN_F2C, TYPE_F2C, OP_F2C, INFO_F2C, REQUEST_C2F, CONVERSIONS };

/// In MPICH's family a handle is the same in both languages, and these may be only macros.
EXPORTED word_t farside_notify_convert(enum Conversion conversion, word_t handle) {
    static const char* const names[] = {"PMPI_Win_f2c", "PMPI_Type_f2c", "PMPI_Op_f2c",
                                        "PMPI_Info_f2c", "PMPI_Request_c2f"};
    static word_t (*_Atomic functions[CONVERSIONS])(word_t);
    static _Atomic bool sought[CONVERSIONS];
    if (!sought[conversion]) {
        functions[conversion] = dlsym(RTLD_DEFAULT, names[conversion]);
        sought[conversion] = true;
    }
    const word_t result = functions[conversion] ? functions[conversion](handle) : handle;
    return conversion == REQUEST_C2F ? (word_t)(int)result : result;
}
