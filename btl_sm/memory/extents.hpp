#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <utility>

namespace farside::btl::sm {

/// A range of an arena's space.
struct Extent {
    std::uint64_t start = 0;
    std::size_t size = 0;

    [[nodiscard]] std::uint64_t end() const noexcept { return start + size; }
};

/// A set of free ranges, in which neighbours merge. Every operation is O(log n).
class Extents {
public:
    void add(Extent extent);
    /// Removes and returns the start of the smallest range that holds `size`. There must be one.
    [[nodiscard]] Extent take(std::size_t size) noexcept;

    /// The size of the largest range, or 0 if there is none.
    [[nodiscard]] std::size_t largest() const noexcept {
        return by_size_.empty() ? 0 : by_size_.rbegin()->first;
    }

private:
    using ByStart = std::map<std::uint64_t, std::size_t>;

    void insert(Extent extent);
    void erase(ByStart::iterator range) noexcept;
    void reshape(ByStart::iterator range, Extent extent) noexcept;

    ByStart by_start_;
    std::set<std::pair<std::size_t, std::uint64_t>> by_size_;
};

}  // namespace farside::btl::sm
