#pragma once

// For the libraries that stand between a program and an MPI of any ABI. Every argument of the calls
// that they pass on is an integer, a handle or a pointer, and so travels as one machine word.

#include <dlfcn.h>
#include <stdint.h>

typedef uintptr_t word_t;

/// `each` applied to a1 ... aN.
#define WORDS_0(each) each##_NONE
#define WORDS_1(each) each(a1)
#define WORDS_2(each) WORDS_1(each), each(a2)
#define WORDS_3(each) WORDS_2(each), each(a3)
#define WORDS_4(each) WORDS_3(each), each(a4)
#define WORDS_5(each) WORDS_4(each), each(a5)
#define WORDS_6(each) WORDS_5(each), each(a6)
#define WORDS_7(each) WORDS_6(each), each(a7)
#define WORDS_8(each) WORDS_7(each), each(a8)
#define WORDS_9(each) WORDS_8(each), each(a9)
#define WORDS_10(each) WORDS_9(each), each(a10)
#define WORDS_11(each) WORDS_10(each), each(a11)
#define WORDS_12(each) WORDS_11(each), each(a12)
#define WORDS_13(each) WORDS_12(each), each(a13)
#define WORDS_14(each) WORDS_13(each), each(a14)
#define PARAMETER(name) word_t name
#define PARAMETER_NONE void
#define ARGUMENT(name) name
#define ARGUMENT_NONE

#define EXPORTED __attribute__((visibility("default")))

enum farside_abi { FARSIDE_OPENMPI, FARSIDE_MPICH, FARSIDE_STANDARD };

/// Of the MPI that `library`, a handle from dlopen, gives access to. Sonames don't tell.
static inline enum farside_abi abi_of(void* library) {
    if (dlsym(library, "ompi_mpi_comm_world")) return FARSIDE_OPENMPI;
    return dlsym(library, "MPIR_Dup_fn") ? FARSIDE_MPICH : FARSIDE_STANDARD;
}
