#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "mca/accelerator/accelerator.hpp"
#include "mca/datatype/cursor.hpp"
#include "mca/lines/call_site.hpp"
#include "mca/port/port.hpp"
#include "opal/queue.hpp"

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
        std::set<int> key_holders;  ///< the ranks that have its key
        bool is_part = false;       ///< of an overlapping attachment
        accelerator::Location location{};
    };

    struct Removal {
        std::vector<Region> regions;
        std::vector<Interval> kept;  ///< new regions, for parts that other attachments still cover
    };

    [[nodiscard]] bool overlap(Interval bounds) noexcept;
    /// Attaches memory. Each part of it that is in no region yet becomes one, and is returned.
    std::vector<Interval> add(Interval bounds);
    /// Nothing if no attachment starts there.
    std::optional<Removal> remove(std::int64_t start, CallSite site);
    /// The region that holds `offset`, or null.
    Region* find(std::int64_t offset) noexcept;

    /// Whether every byte of the run is in a region. A block may span adjacent ones.
    [[nodiscard]] bool cover(const Run& run) noexcept {
        Interval first{run.offset, 0};
        if (__builtin_add_overflow(run.offset, run.length, &first.high)) return false;
        if (run.count != 1) return cover_blocks(first, run.count, run.stride);
        return recent_.holds(first) || cover(first);
    }
    /// Why a run isn't covered, for the user.
    [[nodiscard]] std::string explain_gap(const Run& run);

private:
    struct Detachment {
        Interval bounds;
        CallSite site;
    };

    void fill(Interval bounds, std::vector<Interval>& added);
    bool cover(Interval wanted) noexcept;
    bool cover_blocks(Interval first, std::uint64_t count, std::int64_t stride) noexcept;

    std::map<std::int64_t, Region> regions_;
    /// The attachments that are not one region each, because they overlap others.
    std::multimap<std::int64_t, Interval> overlapping_;
    std::multiset<std::int64_t> empty_;  ///< they overlap nothing, but can be detached
    Queue<Detachment> detached_;         ///< the latest
    Interval recent_;                    ///< known to be covered
};

}  // namespace farside::osc
