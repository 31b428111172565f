#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace farside::insight {

/// Bytes from each origin to each target. In a large job a cell stands for a block of ranks.
class HeatMap {
public:
    explicit HeatMap(int ranks)
        : ranks_(ranks),
          ranks_per_cell_((ranks + most_cells - 1) / most_cells),
          cells_((ranks + ranks_per_cell_ - 1) / ranks_per_cell_) {}

    /// Ignores a target that is of another job.
    void add(int origin, int target, std::uint64_t bytes);
    [[nodiscard]] std::string as_html() const;

private:
    static constexpr int most_cells = 128;

    [[nodiscard]] std::string ranks_in(int cell) const;

    int ranks_;
    int ranks_per_cell_;
    int cells_;  ///< along each side
    std::vector<std::uint64_t> bytes_;
};

}  // namespace farside::insight
