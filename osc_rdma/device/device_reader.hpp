#pragma once

#include "mca/accelerator/accelerator.hpp"
#include "mca/datatype/cursor.hpp"
#include "mca/osc.hpp"
#include "opal/bytes.hpp"

namespace farside::osc {

/// Packs a buffer that lies in device memory. The device fills one pinned buffer while the other is
/// emptied. It has a queue of its own, so it needs no lock, and may be kept across a wait.
class DeviceReader : NonMovable {
public:
    /// Of the buffer's first `size` bytes. Its type must outlive this.
    DeviceReader(accelerator::Device& device, const Buffer& buffer, std::size_t size);

    /// The next bytes, at least one and at most `most`. They are good until the next call.
    ByteView next(std::size_t most);
    /// Copies out the next `size` bytes.
    void pack(std::byte* packed, std::size_t size);

private:
    void fill(unsigned slot);

    accelerator::QueueLease queue_;
    const std::byte* base_;
    Cursor cursor_;
    std::size_t unread_;
    std::array<std::size_t, accelerator::Queue::slots> filled_{};
    unsigned slot_ = 0;
    std::size_t taken_ = 0;  ///< from that slot
};

}  // namespace farside::osc
