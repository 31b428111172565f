// libfarside-front, which `farside` preloads into every process. It knows no MPI's ABI, needs only
// the C library, and does nothing until one of its calls is made. Each call is a jump through a
// slot, which is filled by its first use or by the first window.

#define _GNU_SOURCE
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mpi/any_abi.h"
#include "pmpi/calls.h"
#include "pmpi/front/lookup.h"
#include "pmpi/front/narrow.h"

static __typeof__(farside_chosen_call)* chosen_call;

static void load_choice(void) {
    const char* front = owner_of(load_choice).dli_fname;
    char* path = NULL;
    if (asprintf(&path, "%.*s/farside_choice.so", (int)(strrchr(front, '/') - front), front) < 0)
        return;
    void* choice = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
    free(path);
    if (choice)
        __atomic_store_n(&chosen_call, own_dlsym(choice, "farside_chosen_call"), __ATOMIC_RELAXED);
    if (!chosen_call)
        (void)fprintf(stderr, "farside: windows stay on the MPI's own stack: %s\n", dlerror());
}

/// For a call that no profiler stands behind.
static void* route(const char* name) {
    static pthread_once_t loaded = PTHREAD_ONCE_INIT;
    // Open MPI's launcher and daemons call opal_init_util too, and have no MPI.
    if (__atomic_load_n(&chosen_call, __ATOMIC_RELAXED) || farside_stock_symbol("PMPI_Init"))
        pthread_once(&loaded, load_choice);
    void* target = chosen_call ? chosen_call(name) : NULL;
    if (!target) target = farside_stock_symbol(name);
    if (!target) target = narrowed_call(name);
    if (target) return target;
    (void)fprintf(stderr, "farside: the program calls %s, which none of its libraries has\n", name);
    _exit(127);
}

/// Leads to the next profiler, if there is one, which will call `inner`.
static void* route_profiled(const char* name, const char* inner) {
    void* next = next_profiler(name);
    const void* stock = farside_stock_symbol(inner);
    // A serial stand-in for MPI has no profiling interface.
    if (!stock) return route(farside_stock_symbol(name) ? name : inner);
    return next && owner_of(next).dli_fbase != owner_of(stock).dli_fbase ? next : route(inner);
}

static bool makes_a_window(const char* name) {
    return strstr(name, "Win_create") || strstr(name, "Win_allocate");
}

static void fill_slots(void);

#define DEFINE(name, words, target)                                                             \
    static int first_##name(WORDS_##words(PARAMETER));                                          \
    static __typeof__(first_##name)* slot_##name = first_##name;                                \
    EXPORTED int name(WORDS_##words(PARAMETER)) {                                               \
        return __atomic_load_n(&slot_##name, __ATOMIC_ACQUIRE)(WORDS_##words(ARGUMENT));        \
    }                                                                                           \
    static void fill_##name(void) { __atomic_store_n(&slot_##name, target, __ATOMIC_RELEASE); } \
    static int first_##name(WORDS_##words(PARAMETER)) {                                         \
        fill_##name();                                                                          \
        if (makes_a_window(#name)) fill_slots();                                                \
        return __atomic_load_n(&slot_##name, __ATOMIC_ACQUIRE)(WORDS_##words(ARGUMENT));        \
    }
#define DEFINE_PAIR(name, inner, words) \
    DEFINE(inner, words, route(#inner)) DEFINE(name, words, route_profiled(#name, #inner))
// The alias is this very definition, whatever else has the name.
#define DEFINE_CALL(call, words)                \
    DEFINE_PAIR(MPI_##call, PMPI_##call, words) \
    static __typeof__(PMPI_##call) inner_PMPI_##call __attribute__((alias("PMPI_" #call)));

FARSIDE_MPI_CALLS(DEFINE_CALL)

/// A look-up overwrites dlerror(), and waits for a library's constructor in any other thread. So
/// the first window does those of the calls that may follow it.
static void fill_slots(void) {
    static bool are_filled;
    if (__atomic_exchange_n(&are_filled, true, __ATOMIC_RELAXED)) return;
#define FILL(call, words)                                         \
    if (!makes_a_window(#call) && next_profiler("PMPI_" #call)) { \
        fill_PMPI_##call();                                       \
        fill_MPI_##call();                                        \
    }
    FARSIDE_MPI_CALLS(FILL)
}

// Fortran's MPI_Win_get_attr bypasses C's: in Open MPI, and in MPICH.
DEFINE_PAIR(mpi_win_get_attr, pmpi_win_get_attr, 5)
DEFINE_PAIR(mpi_win_get_attr_, pmpi_win_get_attr_, 5)
DEFINE_PAIR(mpi_win_get_attr__, pmpi_win_get_attr__, 5)
DEFINE_PAIR(MPI_WIN_GET_ATTR, PMPI_WIN_GET_ATTR, 5)
DEFINE(MPII_Win_get_attr, 5, route("MPII_Win_get_attr"))

void* front_call(const char* name) {
    const char* call = name + (name[0] == 'P');
#define MATCH(stem, words) \
    if (strcmp(call, "MPI_" #stem) == 0) return inner_PMPI_##stem;
    if (strncmp(call, "MPI_", 4) != 0) return NULL;
    FARSIDE_MPI_CALLS(MATCH)
    return NULL;
}

// Open MPI's first step, in ompi_info, MPI_T and Sessions too: it reads its environment here.
DEFINE(opal_init_util, 2, route("opal_init_util"))
// See pmpi/host/shadows.hpp.
DEFINE(ompi_osc_base_select, 8, route("ompi_osc_base_select"))

/// For a program whose environment lacks the option that `farside` gives AddressSanitizer.
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl*,readability-identifier-naming)
EXPORTED const char* __asan_default_options(void) { return "verify_asan_link_order=0"; }
