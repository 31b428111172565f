// libfarside-front, which `farside` preloads into every process. It knows no MPI's ABI, needs only
// the C library, and does nothing until one of its calls is made. Each call is a jump through a
// slot, which the first fills.

#define _GNU_SOURCE
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mpi/any_abi.h"
#include "pmpi/calls.h"
#include "pmpi/front/narrow.h"

static Dl_info owner_of(const void* symbol) {
    Dl_info owner = {0};
    dladdr(symbol, &owner);
    return owner;
}

struct nth_library {
    int remaining;
    const char* name;
};

static int count_down(struct dl_phdr_info* library, size_t size, void* state) {
    (void)size;
    struct nth_library* wanted = state;
    wanted->name = library->dlpi_name;
    return wanted->remaining-- == 0;
}

/// Python loads its MPI privately, where RTLD_NEXT doesn't look.
void* farside_stock_symbol(const char* name) {
    void* symbol = dlsym(RTLD_NEXT, name);
    for (int index = 1; !symbol; ++index) {
        struct nth_library wanted = {index, NULL};
        if (!dl_iterate_phdr(count_down, &wanted)) break;
        void* library = dlopen(wanted.name, RTLD_LAZY | RTLD_NOLOAD);
        if (!library) continue;
        symbol = dlsym(library, name);
        dlclose(library);
        if (symbol && owner_of(symbol).dli_fbase == owner_of(count_down).dli_fbase) symbol = NULL;
    }
    dlerror();  // a miss is no error of the program's
    return symbol;
}

static __typeof__(farside_chosen_call)* chosen_call;

static void load_choice(void) {
    const char* front = owner_of(count_down).dli_fname;
    char* path = NULL;
    if (asprintf(&path, "%.*s/farside_choice.so", (int)(strrchr(front, '/') - front), front) < 0)
        return;
    void* choice = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
    free(path);
    if (choice)
        __atomic_store_n(&chosen_call, dlsym(choice, "farside_chosen_call"), __ATOMIC_RELAXED);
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
    void* next = dlsym(RTLD_NEXT, name);
    const void* stock = farside_stock_symbol(inner);
    // A serial stand-in for MPI has no profiling interface.
    if (!stock) return route(farside_stock_symbol(name) ? name : inner);
    return next && owner_of(next).dli_fbase != owner_of(stock).dli_fbase ? next : route(inner);
}

#define DEFINE(name, words, target)                                                      \
    static int first_##name(WORDS_##words(PARAMETER));                                   \
    static __typeof__(first_##name)* slot_##name = first_##name;                         \
    EXPORTED int name(WORDS_##words(PARAMETER)) {                                        \
        return __atomic_load_n(&slot_##name, __ATOMIC_ACQUIRE)(WORDS_##words(ARGUMENT)); \
    }                                                                                    \
    static int first_##name(WORDS_##words(PARAMETER)) {                                  \
        __atomic_store_n(&slot_##name, target, __ATOMIC_RELEASE);                        \
        return __atomic_load_n(&slot_##name, __ATOMIC_ACQUIRE)(WORDS_##words(ARGUMENT)); \
    }
#define DEFINE_PAIR(name, inner, words) \
    DEFINE(inner, words, route(#inner)) DEFINE(name, words, route_profiled(#name, #inner))
#define DEFINE_CALL(call, words) DEFINE_PAIR(MPI_##call, PMPI_##call, words)

FARSIDE_MPI_CALLS(DEFINE_CALL)

// Fortran's MPI_Win_get_attr bypasses C's: in Open MPI, and in MPICH.
DEFINE_PAIR(mpi_win_get_attr_, pmpi_win_get_attr_, 5)
DEFINE(MPII_Win_get_attr, 5, route("MPII_Win_get_attr"))

// Open MPI's first step, in ompi_info, MPI_T and Sessions too: it reads its environment here.
DEFINE(opal_init_util, 2, route("opal_init_util"))

/// AddressSanitizer would otherwise refuse to run a program in which it doesn't come first.
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl*,readability-identifier-naming)
EXPORTED const char* __asan_default_options(void) { return "verify_asan_link_order=0"; }
