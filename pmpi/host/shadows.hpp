#pragma once

// A shadow is an empty window of the MPI's own, on this rank alone. It gives one of ours a handle,
// with which attributes, names, error handlers and conversion to Fortran work unaided.

#include <mpi.h>

#include <cstddef>

namespace farside::pmpi {

/// Throws if the MPI can't make another.
MPI_Win make_shadow();
/// Runs the program's callbacks for its attributes, and fails if one does.
int free_shadow(MPI_Win shadow);

#ifdef OPEN_MPI
/// Stands before ompi_osc_base_select, and gives a shadow straight to osc/sm. The other components
/// have to stay available, but to say whether they want a window they start their networks, and
/// complain.
/// The last three arguments differ between its series.
int select_component(MPI_Win win, void** base, std::size_t size, std::ptrdiff_t displacement_unit,
                     MPI_Comm comm, void* sixth, void* seventh, void* eighth);
#endif

}  // namespace farside::pmpi
