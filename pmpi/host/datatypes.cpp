// The seams for datatypes.

#include "mpi/entries/stock.hpp"
#include "mpi/host.hpp"

namespace farside::mpi {

/// MPI has no call that says so, but packing nothing fails for a type that isn't.
bool host::is_committed(MPI_Datatype type) {
    std::byte room{};
    int position = 0;
    return PMPI_Pack(&room, 0, type, &room, 1, &position, quiet_communicator()) == MPI_SUCCESS;
}

#ifdef OPEN_MPI
bool host::lend_contents(MPI_Datatype type, std::span<int> integers, std::span<MPI_Aint> addresses,
                         std::span<MPI_Datatype> types) {
    // Later series give that function another signature, and have the large-count calls.
    using Lend = int(MPI_Datatype, int, int*, int*, int*, MPI_Aint*, int*, MPI_Datatype*, int*);
    static Lend* const lend =
        stock<void>("PMPI_Put_c") ? nullptr : stock<Lend>("ompi_datatype_get_args");
    std::array counts{static_cast<int>(integers.size()), static_cast<int>(addresses.size()),
                      static_cast<int>(types.size())};
    auto& [integer_count, address_count, type_count] = counts;
    return lend && lend(type, 1, &integer_count, integers.data(), &address_count, addresses.data(),
                        &type_count, types.data(), nullptr) == MPI_SUCCESS;
}
#else
bool host::lend_contents(MPI_Datatype /*type*/, std::span<int> /*integers*/,
                         std::span<MPI_Aint> /*addresses*/, std::span<MPI_Datatype> /*types*/) {
    return false;
}
#endif

}  // namespace farside::mpi
