// Some programs, such as mpi4py, use a large-count call if they find its symbol, and they find the
// front's even where the MPI has none. These serve when no back end does.

#define _GNU_SOURCE
#include "pmpi/front/narrow.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mpi/any_abi.h"

static bool fits(word_t count) { return (intptr_t)count >= INT_MIN && (intptr_t)count <= INT_MAX; }

static int refuse(const char* call) {
    (void)fprintf(stderr, "farside: MPI_%s_c: this MPI takes no count over %d\n", call, INT_MAX);
    abort();
}

// clang-format off
#define NARROWED(X)                                                                                \
    X(Win_create, 6, fits(a3)) X(Win_allocate, 6, fits(a2)) X(Win_allocate_shared, 6, fits(a2))    \
    X(Put, 8, fits(a2) && fits(a6)) X(Rput, 9, fits(a2) && fits(a6))                               \
    X(Get, 8, fits(a2) && fits(a6)) X(Rget, 9, fits(a2) && fits(a6))                               \
    X(Accumulate, 9, fits(a2) && fits(a6)) X(Raccumulate, 10, fits(a2) && fits(a6))                \
    X(Get_accumulate, 12, fits(a2) && fits(a5) && fits(a9))                                        \
    X(Rget_accumulate, 13, fits(a2) && fits(a5) && fits(a9))
// clang-format on

#define DEFINE(call, words, all_fit)                                             \
    EXPORTED int PMPI_##call(WORDS_##words(PARAMETER));                          \
    static int narrow_##call(WORDS_##words(PARAMETER)) {                         \
        return (all_fit) ? PMPI_##call(WORDS_##words(ARGUMENT)) : refuse(#call); \
    }
NARROWED(DEFINE)

// NOLINTNEXTLINE(readability-identifier-naming)
EXPORTED int PMPI_Win_shared_query(word_t win, word_t rank, word_t size, int* unit, word_t base);
static int narrow_shared_query(word_t win, word_t rank, word_t size, intptr_t* unit, word_t base) {
    int narrow = 0;
    const int code = PMPI_Win_shared_query(win, rank, size, unit ? &narrow : NULL, base);
    if (unit) *unit = narrow;
    return code;
}

void* narrowed_call(const char* name) {
#define MATCH(call, ...) \
    if (strcmp(name, "PMPI_" #call "_c") == 0) return narrow_##call;
    NARROWED(MATCH)
    return strcmp(name, "PMPI_Win_shared_query_c") == 0 ? narrow_shared_query : NULL;
}
