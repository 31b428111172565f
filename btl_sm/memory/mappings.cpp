#include "btl_sm/memory/mappings.hpp"

#include <sys/mman.h>

#include <csignal>

#include "btl_sm/memory/handover.hpp"
#include "btl_sm/memory/segment.hpp"

namespace farside::btl::sm {

Extent Mappings::map(const SharedAddress& address, Tenure tenure) {
    auto known = by_segment_.find(address.segment);
    if (known == by_segment_.end()) {
        drop_orphans();
        const Extent memory = map_segment(obtain_segment(address));
        // A core dump would otherwise hold every peer's arena, and fill in its holes.
        madvise(memory.data(), memory.size(), MADV_DONTDUMP);
        known = by_segment_.emplace(address.segment, Mapping{memory, owner_process(address.owner)})
                    .first;
    }
    Mapping& mapping = known->second;
    if (tenure == Tenure::borrowed) ++mapping.borrowers;
    if (tenure == Tenure::for_good) mapping.for_good = true;
    return mapping.memory;
}

void Mappings::give_back(std::uint64_t segment) noexcept {
    const auto known = by_segment_.find(segment);
    if (known != by_segment_.end()) --known->second.borrowers;
}

/// An owner in another PID namespace may pass for dead, and is then merely mapped again.
void Mappings::drop_orphans() noexcept {
    std::erase_if(by_segment_, [](const auto& entry) {
        const auto& [memory, owner, borrowers, for_good] = entry.second;
        return !for_good && borrowers == 0 && kill(owner, 0) != 0 &&
               munmap(memory.data(), memory.size()) == 0;
    });
}

}  // namespace farside::btl::sm
