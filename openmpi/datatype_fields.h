#pragma once

// The two facts about a datatype that MPI's interface gives too slowly, or not at all.

#include <mpi.h>

#ifdef __cplusplus
#include <cstddef>
extern "C" {
#else
#include <stdbool.h>
#include <stddef.h>
#endif

/// Where a handle's object holds the 32-bit result of MPI_Type_c2f, or -1 before its first call.
__attribute__((visibility("hidden"))) extern const size_t farside_datatype_number_offset;

bool farside_datatype_is_committed(MPI_Datatype type);

#ifdef __cplusplus
}
#endif
