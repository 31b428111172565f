#ifndef __clang__
#pragma GCC optimize("O2")  // whatever CFLAGS has, dlsym() must end in a jump
#endif
#define _GNU_SOURCE
#include "pmpi/front/lookup.h"

#include <gnu/lib-names.h>
#include <link.h>
#include <stdbool.h>
#include <stddef.h>

#include "mpi/any_abi.h"
#include "pmpi/calls.h"

#if defined(__x86_64__)
#define FIRST_GLIBC "GLIBC_2.2.5"
#else
#define FIRST_GLIBC "GLIBC_2.17"
#endif

static __typeof__(dlsym)* libc_dlsym(void) {
    static __typeof__(dlsym)* known;
    __typeof__(dlsym)* function = __atomic_load_n(&known, __ATOMIC_RELAXED);
    if (!function) function = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
    if (!function) function = dlvsym(RTLD_NEXT, "dlsym", FIRST_GLIBC);
    __atomic_store_n(&known, function, __ATOMIC_RELAXED);
    return function;
}

/// The C library tells RTLD_NEXT's place by the return address, which has to be the front's here.
void* own_dlsym(void* library, const char* name) {
    void* volatile symbol = libc_dlsym()(library, name);
    return symbol;
}

Dl_info owner_of(const void* symbol) {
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

/// The name of the library at that place in the order of loading; null after the last.
static const char* nth_library(int index) {
    struct nth_library wanted = {index, NULL};
    return dl_iterate_phdr(count_down, &wanted) ? wanted.name : NULL;
}

/// As that library or one that it needs defines it.
static void* symbol_in(const char* path, const char* name) {
    void* library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    if (!library) return NULL;
    void* symbol = own_dlsym(library, name);
    dlclose(library);
    return symbol;
}

/// This one, or another installation's.
static bool is_in_a_front(const void* symbol) {
    const Dl_info owner = owner_of(symbol);
    const void* mark = owner.dli_fname ? symbol_in(owner.dli_fname, "farside_stock_symbol") : NULL;
    return mark && owner_of(mark).dli_fbase == owner.dli_fbase;
}

void* next_profiler(const char* name) {
    void* symbol = own_dlsym(RTLD_NEXT, name);
    if (symbol && is_in_a_front(symbol)) symbol = NULL;
    dlerror();  // a miss is no error of the program's
    return symbol;
}

/// Python loads its MPI privately, where RTLD_NEXT doesn't look.
void* farside_stock_symbol(const char* name) {
    void* symbol = next_profiler(name);
    for (int index = 1; !symbol && nth_library(index); ++index) {
        symbol = symbol_in(nth_library(index), name);
        if (symbol && is_in_a_front(symbol)) symbol = NULL;
    }
    dlerror();
    return symbol;
}

// The next three have frames of their own, so that dlsym() can end in a jump.

/// What RTLD_NEXT gives the library that holds `caller`; null unless that comes after the front.
static __attribute__((noinline)) void* symbol_after(const void* caller, const char* name) {
    const char* const front = owner_of(count_down).dli_fname;
    const char* const own = owner_of(caller).dli_fname;
    int passed = 0;
    for (int index = 1; nth_library(index); ++index) {
        const char* library = nth_library(index);
        void* symbol = passed == 2 ? symbol_in(library, name) : NULL;
        if (symbol && owner_of(symbol).dli_fname == library) return symbol;
        if (library == (passed == 0 ? front : own)) ++passed;
    }
    return NULL;
}

static __attribute__((noinline)) bool is_the_mpis(const void* symbol) {
    return symbol &&
           owner_of(symbol).dli_fbase == owner_of(farside_stock_symbol("PMPI_Init")).dli_fbase;
}

/// A program that asks whether it has an MPI, or Sessions, must not find the front's call in their
/// place.
static __attribute__((noinline)) bool is_only_the_fronts(void* library, const char* name) {
    return !farside_stock_symbol(name) && is_in_a_front(own_dlsym(library, name));
}

/// ctypes, Julia and some profilers ask the MPI's library itself for its calls, which would get
/// them past the front. Any other look-up ends in a jump, so that the C library sees the real
/// caller.
EXPORTED void* dlsym(void* restrict library, const char* restrict name) {
    void* const ours = front_call(name);
    if (ours && library == RTLD_NEXT) {
        if (is_the_mpis(symbol_after(__builtin_return_address(0), name))) return ours;
    } else if (ours) {
        if (is_the_mpis(own_dlsym(library, name))) return ours;
        if (is_only_the_fronts(library, name)) library = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
    }
    return libc_dlsym()(library, name);
}
