#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <span>
#include <utility>

namespace farside::btl::sm {

using Extent = std::span<std::byte>;

/// A set of free address ranges, in which neighbours merge. Every operation is O(log n).
class Extents {
public:
    void add(Extent extent);
    /// `part` must lie within one range.
    void remove(Extent part);
    /// Removes and returns the start of the smallest range that holds `size`; empty if none does.
    [[nodiscard]] Extent take(std::size_t size);

    /// Empty if the set is.
    [[nodiscard]] Extent largest() const noexcept;
    [[nodiscard]] std::size_t total() const noexcept { return total_; }

private:
    using ByStart = std::map<std::byte*, std::size_t>;

    void insert(Extent extent);
    void erase(ByStart::iterator range) noexcept;
    void reshape(ByStart::iterator range, Extent extent) noexcept;

    ByStart by_start_;
    std::set<std::pair<std::size_t, std::byte*>> by_size_;
    std::size_t total_ = 0;
};

}  // namespace farside::btl::sm
