#pragma once

#include <cstdint>
#include <unordered_map>

#include "btl_sm/memory/segment.hpp"

namespace farside::btl::sm {

/// Maps just the pages that hold `size` bytes from `offset`, until the result goes.
SharedMemory::Mapping map_range(const Descriptor& file, std::uint64_t offset, std::size_t size);

/// Whole segments, as mapped here. A mapping keeps its memory in being, so one that nobody uses
/// goes once its owner has. The arena serialises calls.
class Mappings {
public:
    struct Entry {
        SharedMemory::Mapping start;
        std::size_t size;
        int owner;
        bool permanent = false;
    };

    /// Null unless it is mapped.
    Entry* find(const SharedAddress& address) noexcept;
    /// Throws if it can't be mapped.
    Entry& add(const SharedAddress& address, const Descriptor& file);

private:
    std::unordered_map<std::uint64_t, Entry> by_segment_;
};

}  // namespace farside::btl::sm
