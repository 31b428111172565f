#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "btl_sm/memory/extents.hpp"
#include "mca/shared_memory.hpp"
#include "opal/system.hpp"

namespace farside::btl::sm {

// A segment's id is its arena's, which is random, plus its index in that arena.
inline constexpr std::size_t max_segments = 64;
constexpr std::size_t segment_index(std::uint64_t id) { return id % max_segments; }
constexpr std::uint64_t arena_id(std::uint64_t id) { return id - segment_index(id); }

// SharedAddress::owner holds the process id and that process's descriptor for the segment.
constexpr int owner_process(std::uint64_t owner) { return static_cast<int>(owner >> 32U); }
constexpr int owner_descriptor(std::uint64_t owner) { return static_cast<int>(owner & INT32_MAX); }

std::size_t page_size() noexcept;
/// Those that lie within `extent`.
Extent whole_pages(Extent extent) noexcept;

/// In bytes.
struct Room {
    std::size_t free;
    std::size_t total;
};

// An empty `directory` stands for anonymous memory, whose only limit is the machine's.

/// What files in `directory` can take.
Room room_in(const std::string& directory);

/// Whether `file` holds the segment `id`.
bool is_segment(const Descriptor& file, std::uint64_t id) noexcept;

/// Maps all of a segment's file.
Extent map_segment(const Descriptor& file);

/// A sparse file without a name, so that no kind of exit leaves it behind. It starts with its id.
class Segment {
public:
    Segment() = default;
    /// `size` is in whole pages, and includes the first, which is the segment's own.
    Segment(const std::string& directory, std::uint64_t id, std::size_t size);

    /// Makes whole pages safe to touch. Returns 0, or an `errno` value having taken no storage.
    [[nodiscard]] int back(Extent pages) const noexcept;
    /// Takes the storage away again.
    void punch(Extent pages) const noexcept;
    /// Sets the bytes to 0, and where it can leaves their pages without storage.
    void clear(Extent bytes) const noexcept;
    /// For the child of a fork: from now on, its stores stay its own.
    void make_private() const noexcept;
    /// Leaves the mapping in place.
    void close() noexcept { file_ = Descriptor(); }

    [[nodiscard]] bool holds(const void* start, std::size_t size) const noexcept;
    [[nodiscard]] SharedAddress address_of(const void* byte) const noexcept;
    [[nodiscard]] Extent memory() const noexcept { return memory_; }
    [[nodiscard]] std::uint64_t id() const noexcept { return id_; }
    [[nodiscard]] int descriptor() const noexcept { return file_.get(); }

private:
    [[nodiscard]] std::uint64_t offset_of(const void* byte) const noexcept;

    Descriptor file_;
    Extent memory_;
    std::uint64_t id_ = 0;
    std::uint64_t owner_ = 0;
    bool anonymous_ = false;
};

}  // namespace farside::btl::sm
