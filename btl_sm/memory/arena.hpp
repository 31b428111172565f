#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <string>
#include <unordered_map>

#include "btl_sm/memory/extents.hpp"
#include "btl_sm/memory/handover.hpp"
#include "btl_sm/memory/mappings.hpp"
#include "btl_sm/memory/segment.hpp"
#include "mca/shared_memory.hpp"

namespace farside::btl::sm {

/// Cuts blocks from a few sparse segments, each twice the size of the last. Free space is either
/// idle, and reused without a system call, or a hole. All bookkeeping is in private memory, out
/// of reach of a peer's stray writes.
class Arena final : public SharedMemory {
public:
    /// Never destroyed: other threads may use its memory until the very end of the process.
    static Arena& instance();

    std::byte* allocate(std::size_t size) override;
    std::byte* allocate_zeroed(std::size_t size) override;
    [[nodiscard]] std::byte* allocate_if_plentiful(std::size_t size) override;
    void free(std::byte* block) noexcept override;
    [[nodiscard]] std::optional<SharedAddress> locate(const void* start,
                                                      std::size_t size) const override;
    std::byte* map(const SharedAddress& address) override { return view(address, 0).data(); }

    std::byte* borrow(const SharedAddress& address) override {
        return view(address, 0, Tenure::borrowed).data();
    }
    void give_back(std::uint64_t segment) noexcept override;

    /// The memory from `address` to the end of its segment. Throws if that is less than `size`.
    Extent view(const SharedAddress& address, std::size_t size, Tenure tenure = Tenure::for_good);

    /// The object at an address that a peer gave.
    template <class T>
    T& object_at(const SharedAddress& address) {
        check_alignment(address, alignof(T));
        return *reinterpret_cast<T*>(view(address, sizeof(T)).data());
    }

    /// Zeroes part of a block, and if it can frees the pages, which stay safe to touch.
    void clear(Extent part) const noexcept { find(part.data(), part.size())->clear(part); }
    /// For memory that is known to come from allocate().
    [[nodiscard]] SharedAddress address_of(const void* byte) const noexcept;
    /// Whether this very process allocated it.
    [[nodiscard]] bool owns(const SharedAddress& address) const noexcept;

private:
    /// The free space of some of the segments.
    struct Pool {
        Extents idle;
        Extents holes;
        std::uint64_t segments = 0;  ///< a bit for each index
    };

    Arena();
    ~Arena() = default;

    static void check_alignment(const SharedAddress& address, std::size_t alignment);
    [[nodiscard]] std::span<const Segment> segments() const noexcept;
    [[nodiscard]] const Segment* find(const void* start, std::size_t size) const noexcept;
    Extent segment_memory(const SharedAddress& address, Tenure tenure);

    std::byte* cut_block(Pool& pool, std::size_t size);
    void replenish(Pool& pool, std::size_t size);
    void add_segment(Pool& pool, const std::string& directory, std::size_t size);
    void trim(Pool& pool, std::size_t keep);
    void release_idle_pages() noexcept;
    void restart_in_child() noexcept;

    // Entries below the count never change, so reading them takes no lock.
    std::array<Segment, max_segments> segments_;
    std::atomic<std::size_t> segment_count_{0};
    std::atomic<std::uint64_t> id_{0};  ///< 0 until this process has made a segment

    std::mutex allocation_mutex_;
    std::unordered_map<std::byte*, std::pair<Pool*, std::size_t>> blocks_;
    Pool common_;
    Pool heap_;  ///< allocate_if_plentiful()'s, apart because a fork treats it differently
    std::size_t max_idle_ = 0;
    HandoverServer server_;

    std::mutex mapping_mutex_;
    Mappings mappings_;
};

}  // namespace farside::btl::sm
