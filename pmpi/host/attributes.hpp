#pragma once

// MPI_Win_get_attr, whose predefined attributes the shadow would get wrong.

#include <mpi.h>

namespace farside::pmpi {

int get_attribute(MPI_Win win, int key, void* value, int* found);
#ifdef OPEN_MPI
void get_fortran_attribute(MPI_Fint* win, MPI_Fint* key, MPI_Aint* value, MPI_Fint* found,
                           MPI_Fint* error);
#else
int get_fortran_attribute(MPI_Win win, int key, void* value, int* found, int kind);
#endif

}  // namespace farside::pmpi
