#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>

#include "mca/datatype/cursor.hpp"
#include "mca/port/port.hpp"

namespace farside::osc {

/// The offsets [low, high).
struct Interval {
    std::int64_t low = 0;
    std::int64_t high = 0;

    [[nodiscard]] bool holds(const Interval& other) const noexcept {
        return low <= other.low && other.high <= high;
    }
};

/// What `count` copies of `first`, each `stride` after the last, span; nothing if that overflows.
/// `count` must be positive.
inline std::optional<Interval> repeat(Interval first, std::uint64_t count,
                                      std::int64_t stride) noexcept {
    std::int64_t shift = 0;
    if (__builtin_mul_overflow(count - 1, stride, &shift)) return std::nullopt;
    std::int64_t& edge = shift < 0 ? first.low : first.high;
    if (__builtin_add_overflow(edge, shift, &edge)) return std::nullopt;
    return first;
}

/// The memory that this rank has in a window, by offset: one region from 0, or in a dynamic window
/// any number, whose offsets are their addresses.
class Regions {
public:
    struct Region {
        Interval bounds;
        /// By transport, once registered there.
        std::map<std::size_t, Ref<btl::Exposure>> exposures;
        std::set<int> borrowers;  ///< the ranks that have a lease
    };

    /// Returns false if it overlaps another.
    [[nodiscard]] bool add(Interval bounds);
    /// Nothing if no region starts there.
    std::optional<Region> remove(std::int64_t start);
    /// The region that holds `offset`, or null.
    Region* find(std::int64_t offset) noexcept;

    /// Whether every byte of the run is in a region. A block may span adjacent ones.
    [[nodiscard]] bool cover(const Run& run) noexcept {
        Interval first{run.offset, 0};
        if (__builtin_add_overflow(run.offset, run.length, &first.high)) return false;
        if (run.count != 1) return cover_blocks(first, run.count, run.stride);
        return recent_.holds(first) || cover(first);
    }

private:
    bool cover(Interval wanted) noexcept;
    bool cover_blocks(Interval first, std::uint64_t count, std::int64_t stride) noexcept;

    std::map<std::int64_t, Region> regions_;
    std::multiset<std::int64_t> empty_regions_;  ///< they overlap nothing, but can be detached
    Interval recent_;                            ///< known to be covered
};

}  // namespace farside::osc
