#pragma once

#include <mpi.h>

#include <cstdint>

namespace farside::mpi {

/// Says which gets must complete before they return, for programs that read a result before the
/// epoch has ended. That is wrong, but goes unseen on shared memory.
///
/// OpenCoarrays is one: when it copies between two other images and converts the type, it gets
/// MPI_BYTE into memory from a recent alloca(), and reads that before its MPI_Win_unlock.
class EagerGets {
public:
    EagerGets();

    /// Whether every operation that fetches is eager.
    [[nodiscard]] bool all() const noexcept { return scope_ == Scope::all; }

    [[nodiscard]] bool covers(const void* result, MPI_Datatype type) const noexcept {
        if (scope_ != Scope::coarrays) [[likely]]
            return all();
        constexpr std::uintptr_t top_of_stack = std::uintptr_t{64} << 10U;
        const char here = 0;
        return type == MPI_BYTE &&
               reinterpret_cast<std::uintptr_t>(result) - reinterpret_cast<std::uintptr_t>(&here) <
                   top_of_stack;
    }

private:
    enum class Scope : std::uint8_t { none, coarrays, all };

    Scope scope_;
};

}  // namespace farside::mpi
