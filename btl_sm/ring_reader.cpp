#include "btl_sm/ring_reader.hpp"

#include "btl_sm/fragment.hpp"
#include "opal/log.hpp"

namespace farside::btl::sm {
namespace {

constexpr unsigned max_slots_per_drain = 32;
constexpr std::uint64_t credit_interval = Ring::lines / 4;

/// Overlaps the misses on a message's first lines, which the hardware would take one by one.
void prefetch(ByteView message) noexcept {
    const std::size_t size = std::min(message.size(), 16 * cache_line);
    for (std::size_t at = cache_line; at < size; at += cache_line) __builtin_prefetch(&message[at]);
    if (size != 0) __builtin_prefetch(&message[size - 1]);
}

}  // namespace

RingReader::RingReader(const SharedAddress& ring)
    : ring_(&Arena::instance().object_at<Ring>(ring)),
      source_(ring_->source),
      source_inbox_(&Arena::instance().object_at<Inbox>(SharedAddress(ring_->source_inbox))),
      source_memory_(source_inbox_->address) {}

unsigned RingReader::drain(const ReaderState& reader_state) noexcept {
    unsigned messages = 0;
    try {
        for (unsigned slots = 0; slots < max_slots_per_drain; ++slots) {
            const SlotHeader slot = header();
            if (slot.stamp != Ring::stamp(position_)) break;
            if (slot.kind == SlotKind::farewell) {
                finish(reader_state.doorbell);
                break;
            }
            if (slot.kind == SlotKind::invitation) {
                // Consumed first, so that the origin can invite us again for its next transfer.
                ring_->consumed.store(++position_);
                ring_->joint_copy.assist(source_memory_, reader_state.secret);
                nudge_sender(reader_state.doorbell);
                break;
            }
            const ByteView payload = message(slot);
            prefetch(payload);
            reader_state.receiver.on_message(source_, slot.tag, payload);
            ++messages;
            position_ = Ring::after(position_, slot.length);
            if (slot.kind == SlotKind::referenced || position_ >= credit_due_) {
                return_credit(reader_state.doorbell);
            }
        }
    } catch (const std::exception& error) {
        warn("sm: gave up on a peer's messages:");
        warn(error.what());
        finish(reader_state.doorbell);
    }
    return messages;
}

ByteView RingReader::message(const SlotHeader& slot) {
    const std::byte* body = ring_->body(position_);
    if (slot.kind == SlotKind::copied && slot.length <= Ring::max_body) return {body, slot.length};
    if (slot.kind != SlotKind::referenced || slot.length != sizeof(FragmentReference)) {
        fail(Status::transport_failed, "its ring has been overwritten");
    }
    const auto [payload, length] = load<FragmentReference>(body);
    if (payload.segment != reference_segment_) {
        reference_memory_ = Arena::instance().view({payload.segment, payload.owner, 0}, 0);
        reference_segment_ = payload.segment;
    }
    if (payload.offset % cache_line != 0 || payload.offset > reference_memory_.size() ||
        length > reference_memory_.size() - payload.offset) {
        fail(Status::transport_failed, "a message lies outside its shared memory");
    }
    return reference_memory_.subspan(payload.offset, length);
}

void RingReader::return_credit(const Doorbell& doorbell) noexcept {
    ring_->consumed.store(position_);
    credit_due_ = position_ + credit_interval;
    nudge_sender(doorbell);
}

void RingReader::finish(const Doorbell& doorbell) noexcept {
    std::exchange(ring_, nullptr)->released.store(true);
    nudge_sender(doorbell);
}

void RingReader::nudge_sender(const Doorbell& doorbell) const noexcept {
    source_inbox_->nudge(doorbell);
}

}  // namespace farside::btl::sm
