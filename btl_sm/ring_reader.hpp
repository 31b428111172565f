#pragma once

#include <bit>
#include <cstdint>

#include "btl_sm/inbox.hpp"
#include "btl_sm/memory/extents.hpp"
#include "btl_sm/memory/segment.hpp"
#include "btl_sm/peer_memory.hpp"
#include "btl_sm/ring.hpp"
#include "mca/btl.hpp"

namespace farside::btl::sm {

/// What a context's readers share.
struct ReaderState {
    Receiver& receiver;
    const Doorbell& doorbell;
    std::uint64_t secret;
};

/// The receiver's side of a ring. It checks whatever it reads there.
class RingReader {
public:
    /// Throws if the ring can't be mapped.
    explicit RingReader(const SharedAddress& ring);

    [[nodiscard]] bool has_slot() const noexcept {
        return header().stamp == Ring::stamp(position_);
    }
    /// Consumes a bounded number of slots, and returns how many messages they held.
    unsigned drain(const ReaderState& reader_state) noexcept;
    /// After a farewell or a damaged slot. The ring may have been freed since.
    [[nodiscard]] bool is_finished() const noexcept { return ring_ == nullptr; }
    /// Lets a sender that waits for this reader look again.
    void nudge_sender(const Doorbell& doorbell) const noexcept;

private:
    [[nodiscard]] SlotHeader header() const noexcept {
        return std::bit_cast<SlotHeader>(ring_->header(position_).load());
    }
    /// The message in a slot. Throws if the slot is damaged or its memory can't be mapped.
    ByteView message(const SlotHeader& slot);
    void return_credit(const Doorbell& doorbell) noexcept;
    void finish(const Doorbell& doorbell) noexcept;

    Ring* ring_;
    std::uint64_t position_ = 0;
    std::uint64_t credit_due_ = 0;  ///< at once for the first message, which its sender awaits
    std::uint64_t source_;
    Inbox* source_inbox_;
    std::uint64_t reference_segment_ =
        0;  ///< of the last reference, and the next is likely the same
    Memory reference_memory_;
    PeerMemory source_memory_;
};

}  // namespace farside::btl::sm
