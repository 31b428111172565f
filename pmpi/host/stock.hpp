#pragma once

#include <mpi.h>

#include "pmpi/calls.h"

namespace farside::pmpi {

/// The MPI's own function or object of that name, or null. Slow.
template <class Type>
Type* stock(const char* name) noexcept {
    return reinterpret_cast<Type*>(farside_stock_symbol(name));
}

/// The MPI's own version of a call that the front stands before.
#define FARSIDE_STOCK(call)                                                     \
    ([] {                                                                       \
        static auto* const own = ::farside::pmpi::stock<decltype(call)>(#call); \
        return own;                                                             \
    }())

}  // namespace farside::pmpi
