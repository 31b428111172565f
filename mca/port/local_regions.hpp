#pragma once

#include <map>

#include "mca/btl.hpp"
#include "mca/port/owned_memory.hpp"

namespace farside::btl {

/// How the local side of a transfer goes, up to `end`: in place, or by copy if `region` is null.
struct LocalExtent {
    const std::byte* end = nullptr;
    const Region* region = nullptr;
    Ref<Object> owner{};  ///< keeps `region` registered
};

/// The registrations that one context may use for the local side of a transfer: those of exposed
/// memory, and of owned memory, which it makes as they are needed.
class LocalRegions {
public:
    /// Registering commits pages, so a large block is taken a part at a time.
    static constexpr std::size_t slice_size = 16U << 20U;

    void add_exposed(Region& region) { exposed_.emplace(region.start, &region); }
    void remove_exposed(const Region& region) noexcept;

    /// A region that holds the byte at `address`, or null if it is neither.
    Ref<Region> find(Context& context, std::byte* address);
    /// Must precede the end of the context.
    void drop_owned() noexcept { slices_.clear(); }

private:
    struct Slice {
        std::weak_ptr<const owned_memory::Block> block;
        Ref<Region> region;  ///< null if it couldn't be registered
    };

    std::multimap<const std::byte*, Region*> exposed_;
    std::map<const std::byte*, Slice> slices_;
    std::size_t sweep_at_ = 1;  ///< this many slices
};

}  // namespace farside::btl
