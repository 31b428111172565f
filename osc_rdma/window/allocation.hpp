#pragma once

#include <cstddef>
#include <memory>
#include <tuple>

#include "mca/shared_memory.hpp"

namespace farside::osc {

/// Memory aligned to a cache line: from the shared arena, or without one from the heap.
class Allocation {
public:
    enum class Contents : std::uint8_t { zeroes, any };

    Allocation() = default;
    /// Throws, naming the cause. A size of 0 takes nothing. `alignment` is a power of two, or 0 if
    /// it doesn't matter. A block that is aligned to a page shares its pages with no other.
    Allocation(SharedMemory* arena, std::size_t size, Contents contents = Contents::zeroes,
               std::size_t alignment = 0);

    static std::size_t page_size() noexcept;

    [[nodiscard]] std::byte* data() const noexcept { return data_ ? data_.get() + lead_ : nullptr; }
    /// Names nothing unless the block is in the arena.
    [[nodiscard]] SharedAddress address() const;
    /// Keeps arena memory from ever being reused, because other processes may still write to it.
    void quarantine() noexcept {
        if (data_.get_deleter().arena) std::ignore = data_.release();
    }

private:
    struct Release {
        SharedMemory* arena;
        std::size_t mapped;  ///< the size of a block that is a mapping of its own, or 0
        void operator()(std::byte* data) const noexcept;
    };

    std::unique_ptr<std::byte, Release> data_{nullptr, Release{nullptr, 0}};
    std::size_t lead_ = 0;  ///< unused bytes before the data
};

}  // namespace farside::osc
