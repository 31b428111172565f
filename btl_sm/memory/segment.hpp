#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "mca/shared_memory.hpp"
#include "opal/system.hpp"

namespace farside::btl::sm {

using Memory = std::span<std::byte>;

// A segment's id is its arena's, which is random, plus its index in that arena.
inline constexpr std::size_t max_segments = 64;
constexpr std::size_t segment_index(std::uint64_t id) { return id % max_segments; }
constexpr std::uint64_t arena_id(std::uint64_t id) { return id - segment_index(id); }

// SharedAddress::owner holds the process id and that process's descriptor for the segment.
constexpr int owner_process(std::uint64_t owner) { return static_cast<int>(owner >> 32U); }
constexpr int owner_descriptor(std::uint64_t owner) { return static_cast<int>(owner & INT32_MAX); }

std::size_t page_size() noexcept;

/// Where segments are made. Empty stands for anonymous memory, whose only limit is the machine's.
std::string backing_directory();

/// In bytes.
struct FreeSpace {
    std::size_t free;
    std::size_t total;
};
/// What files in `directory` can take.
FreeSpace room_in(const std::string& directory);

/// Whether `file` holds the segment `id`.
bool is_segment(const Descriptor& file, std::uint64_t id) noexcept;
std::size_t size_of_segment(const Descriptor& file) noexcept;
/// Maps whole pages of a segment's file, from a page's start.
Memory map_pages(const Descriptor& file, std::uint64_t offset, std::size_t size);

/// A sparse file without a name, so that no kind of exit leaves it behind. It starts with its id.
class Segment {
public:
    Segment() = default;
    /// `size` is in whole pages, and includes the first, which is the segment's own.
    Segment(const std::string& directory, std::uint64_t id, std::size_t size);

    /// Makes whole pages safe to touch. Returns 0, or an `errno` value having taken no storage.
    [[nodiscard]] int back(std::uint64_t offset, std::size_t size) const noexcept;
    /// Takes the storage of the whole pages in that range away again, and returns whether it could.
    [[nodiscard]] bool punch(std::uint64_t offset, std::size_t size) const noexcept;
    /// For the child of a fork: from now on, its stores to that mapping stay its own.
    void make_private(Memory mapping, std::uint64_t offset) const noexcept;
    /// Leaves the mappings in place.
    void close() noexcept { file_ = Descriptor(); }

    [[nodiscard]] SharedAddress address(std::uint64_t offset) const noexcept {
        return {id_, owner_, offset};
    }
    [[nodiscard]] std::uint64_t id() const noexcept { return id_; }
    [[nodiscard]] bool is_anonymous() const noexcept { return anonymous_; }
    [[nodiscard]] const Descriptor& file() const noexcept { return file_; }

private:
    Descriptor file_;
    std::uint64_t id_ = 0;
    std::uint64_t owner_ = 0;
    bool anonymous_ = false;
};

}  // namespace farside::btl::sm
