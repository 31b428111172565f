#include "mca/port/local_regions.hpp"

#include <algorithm>

#include "opal/log.hpp"

namespace farside::btl {

void LocalRegions::remove_exposed(const Region& region) noexcept {
    const auto [first, last] = exposed_.equal_range(region.start);
    const auto found =
        std::find_if(first, last, [&](const auto& entry) { return entry.second == &region; });
    if (found != last) exposed_.erase(found);
}

Ref<Region> LocalRegions::find(Context& context, std::byte* address) {
    if (const auto next = exposed_.upper_bound(address); next != exposed_.begin()) {
        Region& region = *std::prev(next)->second;
        if (address < region.start + region.size) return Ref(region);
    }

    const auto block = owned_memory::find(address).lock();
    if (!block) return {};
    const owned_memory::Block rest =
        block->subspan((address - block->data()) / slice_size * slice_size);
    if (const auto known = slices_.find(rest.data());
        known != slices_.end() && !known->second.block.expired())
        return known->second.region;

    // Freed blocks stay pinned until here. The threshold keeps the sweeps' cost linear.
    if (slices_.size() >= sweep_at_) {
        std::erase_if(slices_, [](const auto& entry) { return entry.second.block.expired(); });
        sweep_at_ = slices_.size() + slices_.size() / 8 + 1;
    }
    Slice& slice = slices_[rest.data()] = {block, {}};
    try {
        slice.region = context.register_memory(rest.data(), std::min(rest.size(), slice_size),
                                               Access::local_write);
    } catch (const Error& error) {
        explain(Topic::btl, "transfers will copy memory that can't be registered: ", error.what());
    }
    return slice.region;
}

}  // namespace farside::btl
