#include "btl_sm/memory/extents.hpp"

#include <iterator>

namespace farside::btl::sm {

void Extents::add(Extent extent) {
    const auto after = by_start_.lower_bound(extent.start);
    const auto before = after == by_start_.begin() ? by_start_.end() : std::prev(after);
    const bool joins_after = after != by_start_.end() && after->first == extent.end();
    const bool joins_before =
        before != by_start_.end() && before->first + before->second == extent.start;

    const std::size_t size = extent.size + (joins_after ? after->second : 0);
    if (joins_before) {
        if (joins_after) erase(after);
        reshape(before, {before->first, before->second + size});
    } else if (joins_after) {
        reshape(after, {extent.start, size});
    } else {
        insert(extent);
    }
}

Extent Extents::take(std::size_t size) noexcept {
    const auto [room, start] = *by_size_.lower_bound({size, 0});
    const auto range = by_start_.find(start);
    room == size ? erase(range) : reshape(range, {start + size, room - size});
    return {start, size};
}

void Extents::insert(Extent extent) {
    const auto range = by_start_.emplace(extent.start, extent.size).first;
    try {
        by_size_.emplace(extent.size, extent.start);
    } catch (...) {
        by_start_.erase(range);
        throw;
    }
}

void Extents::erase(ByStart::iterator range) noexcept {
    by_size_.erase({range->second, range->first});
    by_start_.erase(range);
}

// Reuses the trees' nodes, so that the common split and merge leave the heap alone.
void Extents::reshape(ByStart::iterator range, Extent extent) noexcept {
    auto sized = by_size_.extract({range->second, range->first});
    sized.value() = {extent.size, extent.start};
    by_size_.insert(std::move(sized));

    const auto next = std::next(range);
    auto placed = by_start_.extract(range);
    placed.key() = extent.start;
    placed.mapped() = extent.size;
    by_start_.insert(next, std::move(placed));
}

}  // namespace farside::btl::sm
