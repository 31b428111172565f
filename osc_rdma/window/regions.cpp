#include "osc_rdma/window/regions.hpp"

#include "mca/lines/lines.hpp"
#include "opal/words.hpp"

namespace farside::osc {

bool Regions::overlap(Interval bounds) noexcept {
    const auto next = regions_.lower_bound(bounds.low);
    return bounds.low != bounds.high &&
           (find(bounds.low) || (next != regions_.end() && next->first < bounds.high));
}

std::vector<Interval> Regions::add(Interval bounds) {
    if (bounds.low == bounds.high) {
        empty_.insert(bounds.low);
        return {};
    }
    if (!overlap(bounds)) {
        regions_.emplace(bounds.low, Region{bounds, {}, {}});
        return {bounds};
    }
    overlapping_.emplace(bounds.low, bounds);
    std::vector<Interval> added;
    fill(bounds, added);
    return added;
}

void Regions::fill(Interval bounds, std::vector<Interval>& added) {
    for (std::int64_t low = bounds.low; low < bounds.high;) {
        if (const Region* region = find(low)) {
            low = region->bounds.high;
            continue;
        }
        const auto next = regions_.lower_bound(low);
        const Interval gap{
            low, next == regions_.end() ? bounds.high : std::min(next->first, bounds.high)};
        regions_.emplace_hint(next, low, Region{gap, {}, {}, true});
        added.push_back(gap);
    }
}

std::optional<Regions::Removal> Regions::remove(std::int64_t start, CallSite site) {
    Removal removal;
    if (const auto own = regions_.find(start); own != regions_.end() && !own->second.is_part) {
        removal.regions.push_back(std::move(regions_.extract(own).mapped()));
    } else if (const auto attachment = overlapping_.extract(start)) {
        const Interval bounds = attachment.mapped();
        const Region* first = find(start);
        auto next = regions_.lower_bound(first ? first->bounds.low : start);
        while (next != regions_.end() && next->first < bounds.high) {
            const auto region = next++;
            if (region->second.is_part)
                removal.regions.push_back(std::move(regions_.extract(region).mapped()));
        }
    } else if (!empty_.extract(start)) {
        return std::nullopt;
    }
    recent_ = {};
    for (const Region& region : removal.regions) {
        constexpr std::size_t most_remembered = 256;
        if (detached_.size() == most_remembered) detached_.pop();
        detached_.push({region.bounds, site});
    }
    if (removal.regions.empty()) return removal;
    for (const auto& [low, bounds] : overlapping_) fill(bounds, removal.kept);
    return removal;
}

std::string Regions::explain_gap(const Run& run) {
    std::int64_t address = run.offset;
    for (std::uint64_t block = 1; block < run.count && cover(Run{address, run.length}); ++block)
        address = static_cast<std::int64_t>(static_cast<std::uint64_t>(address) + run.stride);
    while (const Region* region = find(address)) address = region->bounds.high;
    std::string text = concat("it reaches memory that isn't attached to the window, at address ",
                              hexadecimal(address));
    for (std::size_t index = detached_.size(); index-- > 0;) {
        const auto& [bounds, site] = detached_[index];
        if (address < bounds.low || address >= bounds.high) continue;
        return concat(text, ".\nThe target has detached it, in ",
                      lines::call_and_place("MPI_Win_detach", site),
                      ". If the program relies on its MPI to let that pass, set "
                      "osc_farside_leave_to_mpi to dynamic");
    }
    return text;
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
