#pragma once

// MPI_Alloc_mem is the MPI's own, unless the program asks for shared memory, or for an alignment
// that the MPI doesn't give.

#include <mpi.h>

namespace farside::mpi {

int alloc_mem(MPI_Aint size, MPI_Info info, void* base);
int free_mem(void* base);

}  // namespace farside::mpi
