#pragma once

#include <exception>
#include <map>
#include <utility>

#include "mca/accelerator/accelerator.hpp"
#include "mca/datatype/cursor.hpp"

namespace farside::osc {

/// An engine's copies to and from device memory, by way of pinned buffers. The copies of one device
/// run in order. A write only starts, so it overlaps with the next message, and adjacent writes
/// become one copy. It needs the engine's lock.
class Staging : NonMovable {
public:
    using Device = accelerator::Device;
    /// Of a run that is read or written.
    static constexpr std::size_t max_bytes = accelerator::Queue::slot_size;

    /// Allocates now what copies will need, since that may wait for the program's kernels.
    void prepare(Device& device);

    /// `packed` is free when it returns.
    void write(Device& device, std::byte* base, const Run& run, const std::byte* packed);
    /// As farside::unpack().
    void unpack(Device& device, std::byte* base, Cursor& cursor, const std::byte* packed,
                std::size_t size);
    /// Returns with the data, which is that of all earlier writes.
    void read(Device& device, std::byte* packed, const std::byte* base, const Run& run);
    /// Starts what farside::copy() does, between two places in device memory.
    void copy(Device& device, std::byte* to_base, Cursor& to, const std::byte* from_base,
              Cursor& from, std::size_t size);

    /// Waits for all copies, and throws if one has failed.
    void finish();
    /// The same, for a window that is past caring.
    void drain() noexcept;
    /// Starts what has been held back, and says whether all is done. finish() throws its errors.
    bool poll() noexcept;

private:
    /// Fills one of a queue's buffers while the other is being copied.
    struct Lane {
        std::byte* claim(std::size_t size);
        void start(const accelerator::Copy& copy);
        void start_held();
        void finish();

        accelerator::QueueLease queue;
        unsigned slot = 0;
        std::size_t used = 0;
        accelerator::Copy held{nullptr, nullptr, 0};  ///< a write that the next may extend
        const std::byte* held_base = nullptr;
        bool is_marked = true;  ///< the slot's mark is behind all copies
    };

    Lane& lane_of(Device& device);

    std::map<Device*, Lane> lanes_;
    std::exception_ptr failure_;
};

/// Calls `visit(field, packed_offset)` for the two fields of each element in a run of
/// MPI_SHORT_INT, whose holes belong to the program.
void for_each_field(const Run& run, auto visit) {
    constexpr auto size = static_cast<std::int64_t>(element_size(Element::int16_int32));
    std::int64_t packed = 0;
    for (std::int64_t block = 0; std::cmp_less(block, run.count); ++block) {
        for (std::int64_t at = 0; std::cmp_less(at, run.length); at += size, packed += size) {
            const std::int64_t offset = run.offset + block * run.stride + at;
            visit(Run{offset, sizeof(std::int16_t)}, packed);
            visit(Run{offset + size / 2, sizeof(std::int32_t)}, packed + size / 2);
        }
    }
}

}  // namespace farside::osc
