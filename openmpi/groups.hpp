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

/// The ranks that a group's members have in a window. A small group allocates nothing.
class WindowRanks {
public:
    /// Throws if the group is null, or has a process that the window lacks.
    WindowRanks(MPI_Group group, RankFinder& window);
    WindowRanks(const WindowRanks&) = delete;
    WindowRanks& operator=(const WindowRanks&) = delete;
    ~WindowRanks() = default;

    [[nodiscard]] std::span<const int> get() const { return ranks_; }

private:
    std::array<int, 32> few_;
    std::vector<int> many_;
    std::span<int> ranks_;
};

}  // namespace farside::openmpi
