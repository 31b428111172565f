#include "btl_sm/memory/extents.hpp"

#include <iterator>

namespace farside::btl::sm {

void Extents::add(Extent extent) {
    const auto after = by_start_.lower_bound(extent.data());
    const auto before = after == by_start_.begin() ? by_start_.end() : std::prev(after);
    const bool joins_after =
        after != by_start_.end() && after->first == extent.data() + extent.size();
    const bool joins_before =
        before != by_start_.end() && before->first + before->second == extent.data();

    const std::size_t size = extent.size() + (joins_after ? after->second : 0);
    if (joins_before) {
        if (joins_after) erase(after);
        reshape(before, {before->first, before->second + size});
    } else if (joins_after) {
        reshape(after, {extent.data(), size});
    } else {
        insert(extent);
    }
}

void Extents::remove(Extent part) {
    const auto range = std::prev(by_start_.upper_bound(part.data()));
    const Extent head(range->first, part.data());
    const Extent tail(part.data() + part.size(), range->first + range->second);
    if (head.empty() && tail.empty()) {
        erase(range);
    } else if (head.empty()) {
        reshape(range, tail);
    } else {
        if (!tail.empty()) insert(tail);
        reshape(range, head);
    }
}

Extent Extents::take(std::size_t size) {
    const auto fit = by_size_.lower_bound({size, nullptr});
    if (fit == by_size_.end()) return {};
    const Extent taken(fit->second, size);
    remove(taken);
    return taken;
}

Extent Extents::largest() const noexcept {
    if (by_size_.empty()) return {};
    return {by_size_.rbegin()->second, by_size_.rbegin()->first};
}

void Extents::insert(Extent extent) {
    const auto range = by_start_.emplace(extent.data(), extent.size()).first;
    try {
        by_size_.emplace(extent.size(), extent.data());
    } catch (...) {
        by_start_.erase(range);
        throw;
    }
    total_ += extent.size();
}

void Extents::erase(ByStart::iterator range) noexcept {
    total_ -= range->second;
    by_size_.erase({range->second, range->first});
    by_start_.erase(range);
}

// Reuses the trees' nodes, so that the common split and merge leave the heap alone.
void Extents::reshape(ByStart::iterator range, Extent extent) noexcept {
    total_ += extent.size() - range->second;
    auto sized = by_size_.extract({range->second, range->first});
    sized.value() = {extent.size(), extent.data()};
    by_size_.insert(std::move(sized));

    const auto next = std::next(range);
    auto placed = by_start_.extract(range);
    placed.key() = extent.data();
    placed.mapped() = extent.size();
    by_start_.insert(next, std::move(placed));
}

}  // namespace farside::btl::sm
