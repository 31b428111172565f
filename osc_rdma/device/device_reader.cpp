#include "osc_rdma/device/device_reader.hpp"

#include <algorithm>
#include <cstring>

namespace farside::osc {

DeviceReader::DeviceReader(accelerator::Device& device, const Buffer& buffer, std::size_t size)
    : queue_(device.lease_queue()),
      base_(static_cast<const std::byte*>(buffer.address)),
      cursor_(*buffer.type, buffer.count),
      unread_(size) {
    for (unsigned slot = 0; slot < filled_.size(); ++slot) fill(slot);
}

void DeviceReader::fill(unsigned slot) {
    const std::size_t size = filled_[slot] = std::min(unread_, accelerator::Queue::slot_size);
    if (size == 0) return;
    unread_ -= size;
    for (std::size_t done = 0; done != size;) {
        const Run run = cursor_.next(size - done);
        queue_->copy({queue_->buffer(slot) + done, displaced(base_, run.offset), run.length,
                      run.count, static_cast<std::int64_t>(run.length), run.stride});
        done += run.bytes();
    }
    queue_->mark(slot);
}

ByteView DeviceReader::next(std::size_t most) {
    if (taken_ == filled_[slot_]) {
        fill(std::exchange(slot_, (slot_ + 1) % filled_.size()));
        taken_ = 0;
    }
    queue_->wait(slot_);
    const std::size_t size = std::min(most, filled_[slot_] - taken_);
    return {queue_->buffer(slot_) + std::exchange(taken_, taken_ + size), size};
}

void DeviceReader::pack(std::byte* packed, std::size_t size) {
    for (std::size_t done = 0; done != size;) {
        const ByteView piece = next(size - done);
        std::memcpy(packed + done, piece.data(), piece.size());
        done += piece.size();
    }
}

}  // namespace farside::osc
