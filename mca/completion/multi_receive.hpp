#pragma once

#include <deque>
#include <functional>
#include <span>

#include "mca/completion/queue.hpp"

namespace farside::btl {

/// Packs arriving messages into the caller's multi-receive buffers, oldest buffer first, and keeps
/// those that come while there is none.
class MultiReceive {
public:
    /// Told each receive and each release, and whether the buffer's owner asked for entries.
    using Sink = std::function<void(const Entry& entry, bool wanted)>;

    /// A buffer is released once it has less room than `max_message`, so no message is cut short.
    MultiReceive(std::size_t max_message, Sink sink)
        : max_message_(max_message), sink_(std::move(sink)) {}

    /// Throws if the buffer is misaligned or too small.
    void post(std::span<std::byte> memory, void* context, bool wants_entries);
    void deliver(std::uint64_t source, std::uint8_t tag, ByteView payload);

private:
    struct Buffer {
        std::span<std::byte> memory;
        std::size_t used;
        void* context;
        bool wants_entries;
    };

    struct Early {
        std::uint64_t source;
        std::uint8_t tag;
        Bytes payload;
    };

    void place(std::uint64_t source, std::uint8_t tag, ByteView payload);

    std::size_t max_message_;
    Sink sink_;
    std::deque<Buffer> buffers_;
    std::deque<Early> early_;
};

}  // namespace farside::btl
