#include "osc_rdma/window/regions.hpp"

namespace farside::osc {

bool Regions::add(Interval bounds) {
    if (bounds.low == bounds.high) {
        empty_regions_.insert(bounds.low);
        return true;
    }
    const auto next = regions_.lower_bound(bounds.low);
    if (find(bounds.low) || (next != regions_.end() && next->first < bounds.high)) return false;
    regions_.emplace_hint(next, bounds.low, Region{bounds, {}, {}});
    return true;
}

std::optional<Regions::Region> Regions::remove(std::int64_t start) {
    if (auto node = regions_.extract(start)) {
        recent_ = {};
        return std::move(node.mapped());
    }
    if (empty_regions_.extract(start)) return Region{{start, start}, {}, {}};
    return std::nullopt;
}

Regions::Region* Regions::find(std::int64_t offset) noexcept {
    const auto next = regions_.upper_bound(offset);
    if (next == regions_.begin()) return nullptr;
    Region& region = std::prev(next)->second;
    return offset < region.bounds.high ? &region : nullptr;
}

[[gnu::noinline]] bool Regions::cover(Interval wanted) noexcept {
    if (recent_.holds(wanted)) return true;
    auto region = regions_.upper_bound(wanted.low);
    if (region == regions_.begin()) return false;
    Interval covered = std::prev(region)->second.bounds;
    for (; covered.high < wanted.high; ++region) {
        if (region == regions_.end() || region->first != covered.high) return false;
        covered.high = region->second.bounds.high;
    }
    recent_ = covered;
    return true;
}

[[gnu::noinline]] bool Regions::cover_blocks(Interval first, std::uint64_t count,
                                             std::int64_t stride) noexcept {
    const std::optional<Interval> span = repeat(first, count, stride);
    if (!span) return false;
    if (cover(*span)) return true;
    for (std::uint64_t block = 0; block < count; ++block) {
        const std::int64_t shift = static_cast<std::int64_t>(block) * stride;
        if (!cover(Interval{first.low + shift, first.high + shift})) return false;
    }
    return true;
}

}  // namespace farside::osc
