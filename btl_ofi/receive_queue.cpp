#include "btl_ofi/receive_queue.hpp"

#include <algorithm>
#include <cstring>
#include <exception>

#include "mca/envelope.hpp"

namespace farside::btl::ofi {
namespace {

constexpr std::size_t single_buffers = 32;
constexpr std::size_t multi_buffers = 3;
constexpr std::size_t messages_per_multi_buffer = 16;  ///< at their longest

}  // namespace

ReceiveBuffer::ReceiveBuffer(const Payload& payload)
    : context{.buffer = this},
      segment{payload.data, payload.size},
      descriptor(static_cast<Region*>(payload.registration)->descriptor),
      request{&segment, &descriptor, 1, FI_ADDR_UNSPEC, &context, 0} {}

ReceiveQueue::ReceiveQueue(const LocalEndpoint& local, const Provider& provider,
                           MemoryRegistry& registry, std::size_t longest_message,
                           std::uint64_t secret, Receiver& receiver)
    : endpoint_(local.endpoint()),
      receiver_(receiver),
      secret_(secret),
      longest_message_(longest_message),
      multi_receive_((local.info().caps & FI_MULTI_RECV) != 0),
      releases_early_(provider.over_rxm),
      wanted_(multi_receive_ ? multi_buffers : single_buffers),
      buffers_({.payload_size = longest_message * (multi_receive_ ? messages_per_multi_buffer : 1),
                .chunk_items = multi_receive_ ? 1 : single_buffers,
                .source = &registry}),
      aligned_(multi_receive_ ? longest_message / sizeof(std::uint64_t) : 0) {}

void ReceiveQueue::post_buffers() {
    while (wants_buffers()) {
        ReceiveBuffer* buffer = buffers_.get();
        if (buffer == nullptr) return;
        const ssize_t result = fi_recvmsg(endpoint_, &buffer->request,
                                          FI_COMPLETION | (multi_receive_ ? FI_MULTI_RECV : 0));
        if (result != 0) {
            buffers_.put(*buffer);
            if (result != -FI_EAGAIN) check(result, "fi_recvmsg");
            return;
        }
        buffer->open = true;
        buffer->released = false;
        buffer->extent = buffer->delivered = 0;
        ++open_;
    }
}

void ReceiveQueue::replenish() noexcept {
    try {
        post_buffers();
    } catch (const std::exception&) {
        // Nothing is lost: senders wait until there is a buffer.
    }
}

void ReceiveQueue::on_received(ReceiveBuffer& buffer, const fi_cq_data_entry& entry) noexcept {
    const ByteView message = message_in(buffer, entry);
    if (!multi_receive_) {
        deliver(message, secret_, receiver_);
        close(buffer);
        buffers_.put(buffer);
        return;
    }
    // A release may come in an entry of its own, with no message.
    if (!message.empty()) deliver_message(message);
    track_extent(buffer, message, (entry.flags & FI_MULTI_RECV) != 0);
}

void ReceiveQueue::on_error(ReceiveBuffer& buffer, const fi_cq_err_entry& entry) noexcept {
    close(buffer);
    if (!multi_receive_) {
        buffers_.put(buffer);
    } else if (entry.err == FI_ETRUNC && entry.buf != nullptr) {
        // Only a stranger's message is too long. It has taken the rest of the buffer.
        const auto offset = static_cast<const std::byte*>(entry.buf) - buffer.bytes().data();
        track_extent(buffer, buffer.bytes().subspan(offset), true);
    } else {
        // A sender died within a message. Nothing says how much of the buffer that took, so with
        // ofi_rxm the bytes never add up, and the buffer is never used again.
        track_extent(buffer, {}, (entry.flags & FI_MULTI_RECV) != 0);
    }
}

void ReceiveQueue::deliver_message(ByteView message) noexcept {
    if (message.size() > longest_message_) return;
    // Our messages are padded, but a stranger's of odd length shifts those that follow it.
    if (reinterpret_cast<std::uintptr_t>(message.data()) % 8 != 0) [[unlikely]] {
        std::memcpy(aligned_.data(), message.data(), message.size());
        message = std::as_bytes(std::span(aligned_)).first(message.size());
    }
    deliver(message, secret_, receiver_);
}

void ReceiveQueue::track_extent(ReceiveBuffer& buffer, ByteView finished, bool released) noexcept {
    const ByteView whole = buffer.bytes();
    if (!finished.empty()) {
        const auto offset = static_cast<std::size_t>(finished.data() - whole.data());
        buffer.extent = std::max(buffer.extent, offset + finished.size());
        buffer.delivered += finished.size();
    }
    if (released) {
        buffer.released = true;
        close(buffer);
    }
    // ofi_rxm releases a buffer with its last message, while earlier ones from other peers may
    // still be arriving. It leaves no gaps, so it is free once the bytes add up.
    const bool adds_up =
        buffer.delivered == buffer.extent && whole.size() - buffer.extent <= longest_message_;
    if (!buffer.released || (releases_early_ && !adds_up)) return;
    receiver_.on_buffer_released(whole);
    buffers_.put(buffer);
}

void ReceiveQueue::close(ReceiveBuffer& buffer) noexcept {
    if (std::exchange(buffer.open, false)) --open_;
}

}  // namespace farside::btl::ofi
