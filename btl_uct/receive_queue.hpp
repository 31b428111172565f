#pragma once

#include <vector>

#include "btl_uct/compatibility.hpp"
#include "mca/btl.hpp"

namespace farside::btl::uct {

/// Holds what UCT receives until its progress has returned. UCT allows little inside a handler
/// (making a tcp endpoint there pulls the buffer from under it), and a Receiver may do anything.
/// A message stays in UCT's buffer where that may be kept and is aligned; otherwise it is copied.
class ReceiveQueue : NonMovable {
public:
    static constexpr std::uint8_t message_id = 0;

    ReceiveQueue() = default;
    /// Must precede the closing of the interface.
    ~ReceiveQueue() { clear(); }

    /// UCT's handler for `message_id`.
    static ucs_status_t receive(void* receives, void* data, std::size_t size,
                                unsigned flags) noexcept;

    /// Passes on every message that bears `secret`, and returns how many there were.
    unsigned deliver(std::uint64_t secret, Receiver& receiver) noexcept;

    /// Stays false throughout deliver().
    [[nodiscard]] bool empty() const noexcept { return messages_.empty() && !overflowed_; }
    /// Whether, since the last call, a message was lost for lack of memory.
    [[nodiscard]] bool take_overflow() noexcept { return std::exchange(overflowed_, false); }

private:
    struct Message {
        std::byte* kept;     ///< UCT's buffer, or null for a copy
        std::size_t offset;  ///< of the copy
        std::size_t size;
    };

    void copy(const void* data, std::size_t size);
    void clear() noexcept;

    std::vector<Message> messages_;
    Bytes copies_;
    std::size_t copied_ = 0;
    bool overflowed_ = false;
};

}  // namespace farside::btl::uct
