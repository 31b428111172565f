// How an arena maps memory, its own and its neighbours'.

#include <sys/resource.h>

#include "btl_sm/memory/arena.hpp"
#include "opal/error.hpp"

namespace farside::btl::sm {
namespace {

/// Whole segments take few mappings, of which a process has some 65,000, but much address space.
bool address_space_is_limited() noexcept {
    rlimit limit{};
    return getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

void check_range(const SharedAddress& address, std::size_t size, std::size_t segment_size) {
    if (address.offset > segment_size || size > segment_size - address.offset) {
        fail(Status::out_of_range, size, " bytes at offset ", address.offset,
             " lie outside a shared segment of ", segment_size, " bytes");
    }
}

/// Calls `use` with the segment's file.
auto with_file(const SharedAddress& address, const Segment* own, auto use) {
    if (!address) fail(Status::bad_argument, "cannot map a null shared address");
    return own && own->file() ? use(own->file()) : use(obtain_segment(address));
}

}  // namespace

SharedMemory::Mapping Arena::map(const SharedAddress& address, std::size_t size) {
    if (!own_memory(address).empty()) return {Mapping(), view(address, size).data()};
    const std::lock_guard guard(mapping_mutex_);
    if (!mappings_.find(address) && address_space_is_limited())
        return map_for_program(address, size);
    const Mapping& start = whole_segment(address, size).start;
    return {start, start.get() + address.offset};
}

SharedMemory::Mapping Arena::map_for_program(const SharedAddress& address, std::size_t size) {
    return with_file(address, own_segment(address), [&](const Descriptor& file) {
        const std::size_t whole = size_of_segment(file);
        check_range(address, size, whole);
        return map_range(file, address.offset, size != 0 ? size : whole - address.offset);
    });
}

Memory Arena::view(const SharedAddress& address, std::size_t size) {
    if (const Memory own = own_memory(address); !own.empty()) {
        check_range(address, size, own.size());
        return own.subspan(address.offset);
    }
    const std::lock_guard guard(mapping_mutex_);
    Mappings::Entry& segment = whole_segment(address, size);
    segment.permanent = true;
    return Memory(segment.start.get(), segment.size).subspan(address.offset);
}

Mappings::Entry& Arena::whole_segment(const SharedAddress& address, std::size_t size) {
    Mappings::Entry* segment = mappings_.find(address);
    if (!segment) {
        segment = with_file(address, own_segment(address),
                            [&](const Descriptor& file) { return &mappings_.add(address, file); });
    }
    check_range(address, size, segment->size);
    return *segment;
}

const Segment* Arena::own_segment(const SharedAddress& address) const noexcept {
    const std::size_t index = segment_index(address.segment);
    const bool is_ours = index < segment_count() && segments_[index].id() == address.segment;
    return is_ours ? &segments_[index] : nullptr;
}

/// Empty unless the segment is ours, and stays mapped as a whole.
Memory Arena::own_memory(const SharedAddress& address) const noexcept {
    return own_segment(address) ? memories_[segment_index(address.segment)] : Memory();
}

SharedAddress Arena::address_of(const void* byte) const noexcept {
    return locate_pooled(byte, 1).value_or(SharedAddress{});
}

SharedAddress Arena::viewable_address(const void* start, std::size_t size) const {
    const std::optional<SharedAddress> address = locate(start, size);
    const bool is_large = address && memories_[segment_index(address->segment)].empty();
    return address && !(is_large && address_space_is_limited()) ? *address : SharedAddress{};
}

bool Arena::owns(const SharedAddress& address) const noexcept {
    return address && arena_id(address.segment) == id_.load(std::memory_order_relaxed);
}

void Arena::check_alignment(const SharedAddress& address, std::size_t alignment) {
    if (address.offset % alignment != 0) {
        fail(Status::bad_argument, "shared offset ", address.offset, " is not a multiple of ",
             alignment);
    }
}

}  // namespace farside::btl::sm
