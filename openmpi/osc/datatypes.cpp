// The seams for datatypes.

#include "mpi/host.hpp"
#include "openmpi/osc/internals.h"

namespace farside::mpi {

bool host::is_committed(MPI_Datatype type) { return farside_datatype_is_committed(type); }

bool host::lend_contents(MPI_Datatype type, std::span<int> integers, std::span<MPI_Aint> addresses,
                         std::span<MPI_Datatype> types) {
    const auto count = [](auto list) { return static_cast<int>(list.size()); };
    return farside_datatype_contents(type, count(integers), integers.data(), count(addresses),
                                     addresses.data(), count(types), types.data());
}

}  // namespace farside::mpi
