#pragma once

#include <cstdint>
#include <unordered_map>

#include "btl_sm/memory/extents.hpp"
#include "mca/shared_memory.hpp"

namespace farside::btl::sm {

enum class Tenure : std::uint8_t { for_good, borrowed };

/// Other processes' segments, as mapped here. A mapping keeps its memory in being, so one that is
/// no longer borrowed goes once its owner has. The arena serialises calls.
class Mappings {
public:
    /// All of the address's segment. Throws if it can't be mapped.
    Extent map(const SharedAddress& address, Tenure tenure);
    void give_back(std::uint64_t segment) noexcept;

private:
    struct Mapping {
        Extent memory;
        int owner;
        std::size_t borrowers = 0;
        bool for_good = false;
    };

    void drop_orphans() noexcept;

    std::unordered_map<std::uint64_t, Mapping> by_segment_;
};

}  // namespace farside::btl::sm
