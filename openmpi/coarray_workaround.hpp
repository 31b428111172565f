#pragma once

#include <mpi.h>

#include <atomic>
#include <cstdint>

namespace farside::openmpi {

/// When OpenCoarrays copies between two other images and converts the type, it reads the result of
/// an MPI_Get before its MPI_Win_unlock. That is wrong, but goes unseen on shared memory, and gives
/// silently wrong data elsewhere. It is linked statically and stripped, so all that gives it away
/// is gfortran's run-time library, and a get of MPI_BYTE under MPI_Win_lock into memory from a
/// recent alloca(). Such a get is completed before it returns.
class CoarrayWorkaround {
public:
    CoarrayWorkaround();

    /// Tells it that an access epoch has opened, and whether by MPI_Win_lock.
    void on_epoch(bool by_lock) noexcept {
        applies_.store(enabled_ && by_lock, std::memory_order_relaxed);
    }
    /// Whether a get into `result` must complete at once.
    [[nodiscard]] bool applies(const void* result, MPI_Datatype type) const noexcept {
        constexpr std::uintptr_t top_of_stack = std::uintptr_t{64} << 10U;
        const char here = 0;
        return type == MPI_BYTE && applies_.load(std::memory_order_relaxed) &&
               reinterpret_cast<std::uintptr_t>(result) - reinterpret_cast<std::uintptr_t>(&here) <
                   top_of_stack;
    }

private:
    const bool enabled_;
    std::atomic<bool> applies_{false};
};

}  // namespace farside::openmpi
