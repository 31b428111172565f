#pragma once

// The calls that make, free and describe windows. Those on a window are as mpi/calls/calls.hpp's.

#include "pmpi/host/window.hpp"

namespace farside::pmpi {

/// The arguments of any call that makes a window.
struct Creation {
    int flavor;
    void* base;  ///< the memory, or where to put the address of allocated memory
    MPI_Aint size;
    MPI_Aint displacement_unit;
    MPI_Info info;
    MPI_Comm comm;
    MPI_Win* win;

    /// If not, the MPI gets the call: to refuse it in its own words, or to serve a Session.
    [[nodiscard]] bool is_ours() const;
    [[nodiscard]] int perform() const noexcept;
};

int win_free(MPI_Win* win);
int get_group(mpi::Window& window, MPI_Group* group);
int get_info(mpi::Window& window, MPI_Info* info);
int set_info(mpi::Window& window, MPI_Info info);
int shared_query_c(mpi::Window& window, int rank, MPI_Aint* size, MPI_Aint* displacement_unit,
                   void* base);

int get_attribute(MPI_Win win, int key, void* value, int* found);
#ifdef OPEN_MPI
void get_fortran_attribute(MPI_Fint* win, MPI_Fint* key, MPI_Aint* value, MPI_Fint* found,
                           MPI_Fint* error);
#else
int get_fortran_attribute(MPI_Win win, int key, void* value, int* found, int kind);
#endif

}  // namespace farside::pmpi
