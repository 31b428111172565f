#pragma once

#include <mpi.h>

#include <optional>

#include "mca/datatype/datatype.hpp"

namespace farside::mpi {

/// For a predefined type whose size doesn't tell its number format: the format of that size in
/// which the MPI's own sum comes out right. If the MPI won't add that type at all, it
/// is `nominal`. Null if there is none.
Ref<const Datatype> learn_format(MPI_Datatype type, std::size_t size,
                                 std::optional<Element> nominal = {});

/// Of a type that can be moved, but not computed with.
inline Ref<const Datatype> opaque(std::size_t size) {
    return Datatype::contiguous(size, *Datatype::predefined(Element::uint8, Family::text));
}

}  // namespace farside::mpi
