#include "btl_sm/memory/mappings.hpp"

#include <sys/mman.h>

#include <csignal>

#include "opal/bytes.hpp"

namespace farside::btl::sm {

SharedMemory::Mapping map_range(const Descriptor& file, std::uint64_t offset, std::size_t size) {
    const std::size_t lead = offset % page_size();
    const Memory pages = map_pages(file, offset - lead, round_up(lead + size, page_size()));
    // A core dump would otherwise hold every peer's memory, and fill in its holes.
    madvise(pages.data(), pages.size(), MADV_DONTDUMP);
    return {pages.data() + lead, [pages](std::byte*) { munmap(pages.data(), pages.size()); }};
}

Mappings::Entry* Mappings::find(const SharedAddress& address) noexcept {
    const auto known = by_segment_.find(address.segment);
    return known == by_segment_.end() ? nullptr : &known->second;
}

Mappings::Entry& Mappings::add(const SharedAddress& address, const Descriptor& file) {
    // An owner in another PID namespace may pass for dead, and is then merely mapped again.
    std::erase_if(by_segment_, [](const auto& pair) {
        const Entry& entry = pair.second;
        return !entry.permanent && entry.start.use_count() == 1 && kill(entry.owner, 0) != 0;
    });
    const std::size_t size = size_of_segment(file);
    Entry entry{map_range(file, 0, size), size, owner_process(address.owner)};
    return by_segment_.emplace(address.segment, std::move(entry)).first->second;
}

}  // namespace farside::btl::sm
