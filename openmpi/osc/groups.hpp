#pragma once

#include <mpi.h>

#include <array>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

namespace farside::openmpi {

/// Finds processes in a window's group. Thread-safe.
class RankFinder {
public:
    explicit RankFinder(MPI_Group group);

    /// `process` is as farside_group_member() gives it.
    std::optional<int> rank_of(std::uint64_t process);

private:
    [[nodiscard]] std::uint64_t member(int rank) const;

    MPI_Group group_;
    int size_;
    std::once_flag sorted_;
    std::vector<int> ranks_by_process_;  ///< built by the first search that needs it
};

}  // namespace farside::openmpi
