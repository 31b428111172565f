#pragma once

// How load and store finds memory in a dynamic window, with no help from its owner.

#include <array>
#include <atomic>
#include <cstdint>

#include "mca/shared_memory.hpp"

namespace farside::osc {

/// Those of a rank's attached regions that lie in its arena, in order. It is in that arena too.
/// Only the owner writes; a reader that meets a change finds nothing, and sends a message instead.
struct Directory {
    static constexpr std::uint32_t capacity = 4096;
    static constexpr std::size_t max_segments = 64;

    /// An offset times `max_segments`, plus its segment's index: one word, which stays in a
    /// register.
    using Place = std::uint64_t;
    static constexpr Place nowhere = UINT64_MAX;

    struct Entry {
        std::int64_t low;
        std::int64_t high;
        Place place;
    };

    /// Where the bytes are, if one region holds them all.
    [[nodiscard]] Place find(std::int64_t low, std::int64_t high) noexcept {
        const std::uint32_t before = version.load();
        const std::uint32_t after = entries_up_to(low);
        if (after == 0) return nowhere;
        const Entry entry = at(after - 1);
        if (high > entry.high || before % 2 != 0 || version.load() != before) return nowhere;
        return entry.place + (low - entry.low) * max_segments;
    }

    /// How many regions start at or before `offset`.
    [[nodiscard]] std::uint32_t entries_up_to(std::int64_t offset) noexcept {
        std::uint32_t first = 0;
        for (std::uint32_t end = count.load(); first < end;) {
            const std::uint32_t middle = (first + end) / 2;
            std::atomic_ref(entries[middle].low).load() <= offset ? first = middle + 1
                                                                  : end = middle;
        }
        return first;
    }
    [[nodiscard]] Entry at(std::uint32_t index) noexcept {
        Entry& entry = entries[index];
        return {std::atomic_ref(entry.low).load(), std::atomic_ref(entry.high).load(),
                std::atomic_ref(entry.place).load()};
    }

    std::atomic<std::uint32_t> version{0};  ///< odd during a change
    std::atomic<std::uint32_t> count{0};
    std::array<SharedAddress, max_segments> segments{};  ///< their starts; only ever added to
    std::array<Entry, capacity> entries;
};

/// A rank's Directory, and those of its segments that have been mapped here.
struct DirectoryView {
    explicit DirectoryView(Directory& listed) noexcept : directory(listed) {}

    /// Null unless one region holds all the bytes, and is mapped.
    [[nodiscard]] std::byte* find(std::int64_t low, std::int64_t high) const noexcept {
        const Directory::Place place = directory.find(low, high);
        if (place == Directory::nowhere) return nullptr;
        std::byte* segment = segments[place % Directory::max_segments].load();
        return segment ? segment + place / Directory::max_segments : nullptr;
    }

    Directory& directory;
    std::array<std::atomic<std::byte*>, Directory::max_segments> segments{};
};

}  // namespace farside::osc
