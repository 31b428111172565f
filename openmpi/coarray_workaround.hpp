#pragma once

#include <atomic>

namespace farside::openmpi {

/// When OpenCoarrays copies between two other images and converts the type, it reads the result of
/// an MPI_Get before its MPI_Win_unlock. That is wrong, but goes unseen on shared memory, and gives
/// silently wrong data elsewhere. It is linked statically and stripped, so all that gives it away
/// is gfortran's run-time library, and gets of MPI_BYTE under MPI_Win_lock. Those are then
/// completed before they return.
class CoarrayWorkaround {
public:
    CoarrayWorkaround();

    /// Tells it that an access epoch has opened, and whether by MPI_Win_lock.
    void on_epoch(bool by_lock) noexcept {
        applies_.store(enabled_ && by_lock, std::memory_order_relaxed);
    }
    /// Whether a get of MPI_BYTE must complete at once.
    [[nodiscard]] bool applies() const noexcept { return applies_.load(std::memory_order_relaxed); }

private:
    const bool enabled_;
    std::atomic<bool> applies_{false};
};

}  // namespace farside::openmpi
