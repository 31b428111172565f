#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <unordered_map>

#include "btl_sm/memory/extents.hpp"
#include "btl_sm/memory/handover.hpp"
#include "btl_sm/memory/mappings.hpp"
#include "btl_sm/memory/segment.hpp"

namespace farside::btl::sm {

/// Cuts blocks from a few sparse segments, each twice the size of the last. As with malloc, small
/// blocks come from pools that keep their pages, and need no system call in a steady state, while a
/// large one is a mapping of its own, whose pages go back when it is unmapped.
/// All bookkeeping is in private memory, out of reach of a peer's stray writes.
class Arena final : public SharedMemory {
public:
    /// Never destroyed: other threads may use its memory until the very end of the process.
    static Arena& instance();

    std::byte* allocate(std::size_t size) override;
    std::byte* allocate_zeroed(std::size_t size, bool own_pages) override;
    [[nodiscard]] std::byte* allocate_if_plentiful(std::size_t size) override;
    void free(std::byte* block) noexcept override;
    [[nodiscard]] std::optional<SharedAddress> locate(const void* start,
                                                      std::size_t size) const override;
    Mapping map(const SharedAddress& address, std::size_t size) override;
    Mapping map_for_program(const SharedAddress& address, std::size_t size) override;
    [[nodiscard]] bool owner_is_alive(const SharedAddress& address) const noexcept override {
        return !has_ended(address);
    }

    /// For the transport's own structures, which peers keep mapped: from a pool, whatever the size.
    std::byte* allocate_pooled(std::size_t size);
    /// Frees the storage of a part of such a block that is never used again. It stays safe to
    /// touch.
    void discard(Memory part) const noexcept;

    /// The memory from `address` to the end of its segment, mapped for good. Throws if that is less
    /// than `size`.
    Memory view(const SharedAddress& address, std::size_t size);
    /// The object at an address that a peer gave.
    template <class T>
    T& object_at(const SharedAddress& address) {
        check_alignment(address, alignof(T));
        return *reinterpret_cast<T*>(view(address, sizeof(T)).data());
    }

    /// For memory from allocate_pooled().
    [[nodiscard]] SharedAddress address_of(const void* byte) const noexcept;
    /// Where a peer may view() the range. Nothing if that could cost it more address space than it
    /// has.
    [[nodiscard]] SharedAddress viewable_address(const void* start, std::size_t size) const;
    /// Whether this very process allocated it.
    [[nodiscard]] bool owns(const SharedAddress& address) const noexcept;

private:
    /// The space of some of the segments.
    struct Pool {
        bool is_mapped;              ///< as whole segments
        Extents idle{};              ///< has storage
        Extents holes{};             ///< has none, and no address of the program's refers to it
        std::uint64_t segments = 0;  ///< a bit for each index
    };
    struct LargeBlock {
        Memory memory;
        Extent extent;
        bool for_heap;
    };

    Arena();
    ~Arena() = default;

    static void check_alignment(const SharedAddress& address, std::size_t alignment);
    [[nodiscard]] std::size_t segment_count() const noexcept;
    [[nodiscard]] const Segment* own_segment(const SharedAddress& address) const noexcept;
    [[nodiscard]] Memory own_memory(const SharedAddress& address) const noexcept;
    [[nodiscard]] std::optional<SharedAddress> locate_pooled(const void* start,
                                                             std::size_t size) const noexcept;
    Mappings::Entry& whole_segment(const SharedAddress& address, std::size_t size);

    // These need `allocation_mutex_`.
    std::byte* cut_small(Pool& pool, std::size_t size);
    std::byte* cut_large(std::size_t size, bool for_heap);
    Extent take_pages(Pool& pool, std::size_t size);
    void add_segment(Pool& pool, const std::string& directory, std::size_t size);
    void release(const LargeBlock& block) noexcept;
    void trim_cache(std::size_t keep) noexcept;
    void release_idle_pages() noexcept;
    void restart_in_child() noexcept;

    // Entries below the count never change, so reading them takes no lock.
    std::array<Segment, max_segments> segments_;
    std::array<Memory, max_segments> memories_;  ///< empty for those of large blocks
    std::atomic<std::size_t> segment_count_{0};
    std::atomic<std::uint64_t> id_{0};  ///< 0 until this process has made a segment

    mutable std::mutex allocation_mutex_;
    Pool common_{true};
    Pool heap_{true};  ///< allocate_if_plentiful()'s, apart because a fork treats it differently
    Pool large_{false};
    std::unordered_map<std::byte*, std::pair<Pool*, Extent>> small_blocks_;
    std::map<const std::byte*, LargeBlock> large_blocks_;
    std::deque<LargeBlock> cached_;  ///< freed ones of the heap's, still mapped; oldest first
    std::size_t cached_bytes_ = 0;
    std::size_t max_cached_ = 0;
    HandoverServer server_;

    std::mutex mapping_mutex_;
    Mappings mappings_;
};

}  // namespace farside::btl::sm
