#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <string>
#include <unordered_map>

#include "btl_sm/extents.hpp"
#include "btl_sm/handover.hpp"
#include "btl_sm/segment.hpp"
#include "mca/shared_memory.hpp"

namespace farside::btl::sm {

/// Cuts blocks from a few sparse segments, each twice the size of the last. Free space is either
/// backed, and reused without a system call, or a hole. All bookkeeping is in private memory, out
/// of reach of a peer's stray writes.
class Arena final : public SharedMemory {
public:
    /// Never destroyed: other threads may use its memory until the very end of the process.
    static Arena& instance();

    std::byte* allocate(std::size_t size) override;
    [[nodiscard]] std::byte* allocate_if_plentiful(std::size_t size) override;
    void free(std::byte* block) noexcept override;
    [[nodiscard]] std::optional<SharedAddress> locate(const void* start,
                                                      std::size_t size) const override;
    std::byte* map(const SharedAddress& address) override { return view(address, 0).data(); }

    /// The memory from `address` to the end of its segment. Throws if that is less than `size`.
    Extent view(const SharedAddress& address, std::size_t size);

    /// The object at an address that a peer gave.
    template <class T>
    T& object_at(const SharedAddress& address) {
        check_alignment(address, alignof(T));
        return *reinterpret_cast<T*>(view(address, sizeof(T)).data());
    }

    /// For memory that is known to come from allocate().
    [[nodiscard]] SharedAddress address_of(const void* byte) const noexcept;
    /// Whether this very process allocated it.
    [[nodiscard]] bool owns(const SharedAddress& address) const noexcept;

private:
    Arena();
    ~Arena() = default;

    static void check_alignment(const SharedAddress& address, std::size_t alignment);
    [[nodiscard]] std::span<const Segment> segments() const noexcept;
    [[nodiscard]] const Segment* find(const void* start, std::size_t size) const noexcept;
    Extent segment_memory(const SharedAddress& address);

    std::byte* cut_block(std::size_t size);
    void replenish(std::size_t size);
    void add_segment(const std::string& directory, std::size_t size);
    void trim(std::size_t keep);
    void restart_in_child() noexcept;

    // Entries below the count never change, so reading them takes no lock.
    std::array<Segment, max_segments> segments_;
    std::atomic<std::size_t> segment_count_{0};
    std::atomic<std::uint64_t> id_{0};  ///< 0 until this process has made a segment

    std::mutex allocation_mutex_;
    std::unordered_map<std::byte*, std::size_t> blocks_;
    Extents backed_;
    Extents holes_;
    std::size_t max_backed_ = 0;
    HandoverServer server_;

    std::mutex mapping_mutex_;
    std::unordered_map<std::uint64_t, Extent> foreign_segments_;
};

}  // namespace farside::btl::sm
