#include "openmpi/osc/groups.hpp"

#include <algorithm>
#include <numeric>

#include "openmpi/osc/internals.h"

namespace farside::openmpi {

RankFinder::RankFinder(MPI_Group group) : group_(group), size_(farside_group_size(group)) {}

std::uint64_t RankFinder::member(int rank) const { return farside_group_member(group_, rank); }

std::optional<int> RankFinder::rank_of(std::uint64_t process) {
    // Most windows are on MPI_COMM_WORLD, or on a run of its ranks.
    const std::uint64_t guess = process - member(0);
    if (guess < static_cast<std::uint64_t>(size_) && member(static_cast<int>(guess)) == process) {
        return static_cast<int>(guess);
    }

    std::call_once(sorted_, [this] {
        ranks_by_process_.resize(size_);
        std::iota(ranks_by_process_.begin(), ranks_by_process_.end(), 0);
        std::sort(ranks_by_process_.begin(), ranks_by_process_.end(),
                  [this](int left, int right) { return member(left) < member(right); });
    });
    const auto found = std::partition_point(ranks_by_process_.begin(), ranks_by_process_.end(),
                                            [&](int rank) { return member(rank) < process; });
    if (found == ranks_by_process_.end() || member(*found) != process) return std::nullopt;
    return *found;
}

}  // namespace farside::openmpi
