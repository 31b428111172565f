#include "mca/completion/multi_receive.hpp"

#include <algorithm>

namespace farside::btl {
namespace {

constexpr std::size_t alignment = 8;

}  // namespace

void MultiReceive::post(std::span<std::byte> memory, void* context, bool wants_entries) {
    if (memory.size() < max_message_) {
        fail(Status::bad_argument, "a receive buffer of ", memory.size(),
             " bytes can't hold the longest message, of ", max_message_);
    }
    if (reinterpret_cast<std::uintptr_t>(memory.data()) % alignment != 0) {
        fail(Status::bad_argument, "a receive buffer must be aligned to ", alignment, " bytes");
    }
    buffers_.push_back({memory, 0, context, wants_entries});
    for (; !early_.empty() && !buffers_.empty(); early_.pop_front()) {
        place(early_.front().source, early_.front().tag, early_.front().payload);
    }
}

void MultiReceive::deliver(std::uint64_t source, std::uint8_t tag, ByteView payload) {
    if (buffers_.empty()) {
        early_.push_back({source, tag, Bytes(payload.begin(), payload.end())});
    } else {
        place(source, tag, payload);
    }
}

void MultiReceive::place(std::uint64_t source, std::uint8_t tag, ByteView payload) {
    Buffer& buffer = buffers_.front();
    const std::span<std::byte> room = buffer.memory.subspan(buffer.used);
    Entry entry{.event = Event::receive,
                .context = buffer.context,
                .buffer = room.data(),
                .length = std::min(payload.size(), room.size()),
                .peer = source,
                .tag = tag};
    if (entry.length < payload.size()) {
        entry.failure = {Status::truncated, 0, "the sender's messages are longer than this port's"};
    }
    std::copy_n(payload.begin(), entry.length, room.begin());
    buffer.used += std::min(round_up(entry.length, alignment), room.size());
    sink_(entry, buffer.wants_entries);

    if (buffer.memory.size() - buffer.used >= max_message_) return;
    sink_({.event = Event::buffer_released,
           .context = buffer.context,
           .buffer = buffer.memory.data(),
           .length = buffer.used},
          buffer.wants_entries);
    buffers_.pop_front();
}

}  // namespace farside::btl
