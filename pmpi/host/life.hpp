#pragma once

// The back end's life, from MPI_Init to MPI_Finalize, and the calls that aren't on a window.

#include <mpi.h>

namespace farside::pmpi {

/// Between MPI_Init and the last of the program's callbacks in MPI_Finalize.
bool is_running() noexcept;

int init(int* count, char*** arguments);
int init_thread(int* count, char*** arguments, int required, int* provided);
int init_tools(int required, int* provided);
int finalize();
int alloc_mem(MPI_Aint size, MPI_Info info, void* base);
int free_mem(void* base);

}  // namespace farside::pmpi
