#pragma once

// The facts about a datatype that MPI's interface gives too slowly, or not at all.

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

/// As MPI_Type_get_contents, but lends the types, where that would copy each one's description.
bool farside_datatype_contents(MPI_Datatype type, int integer_count, int* integers,
                               int address_count, MPI_Aint* addresses, int type_count,
                               MPI_Datatype* types);

#ifdef __cplusplus
}
#endif
