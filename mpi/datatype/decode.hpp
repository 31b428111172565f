#pragma once

#include <mpi.h>

#include "mca/datatype/datatype.hpp"

namespace farside::mpi {

bool is_named(MPI_Datatype type);

/// The layout of a predefined type that MPI knows by name, made anew.
Ref<const Datatype> decode_named(MPI_Datatype type);

/// The layout of any type, committed or not, from the calls that built it. Its named parts come
/// from layout_of(). Throws Error(Status::bad_type) if MPI can't describe it.
Ref<const Datatype> decode(MPI_Datatype type);

}  // namespace farside::mpi
