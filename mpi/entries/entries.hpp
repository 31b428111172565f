#pragma once

// The way in from the preloaded front, which both hosts have.

#include <span>
#include <string_view>

#include "mpi/window/window.hpp"

namespace farside::mpi {

/// Our function for one of the front's calls.
struct Entry {
    Entry(std::string_view call, auto* ours)
        : name(call), function(reinterpret_cast<void*>(ours)) {}
    std::string_view name;
    void* function;
};

/// The arguments of any call that makes a window.
struct Creation {
    int flavor;
    void* base;  ///< the memory, or where to put the address of allocated memory
    MPI_Aint size;
    MPI_Aint displacement_unit;
    MPI_Info info;
    MPI_Comm comm;
    MPI_Win* win;
};

namespace host {

/// Those beyond the common ones.
std::span<const Entry> entries();
/// For a call whose arguments are sound. Returns an error class without raising it, or nothing if
/// the MPI is to get the call.
std::optional<int> create_window(const Creation& call);
/// As MPI_Win_free.
int free_window(Window& window, MPI_Win* win);

}  // namespace host
}  // namespace farside::mpi
