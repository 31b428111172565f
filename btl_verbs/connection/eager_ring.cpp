#include "btl_verbs/connection/eager_ring.hpp"

#include <atomic>

#include "btl_verbs/connection/eager_slot.hpp"

namespace farside::btl::verbs {
namespace {

std::size_t slot_after(std::size_t offset, const RemoteSpan& ring) noexcept {
    return offset + 2 * ring_slot_size <= ring.size ? offset + ring_slot_size : 0;
}

}  // namespace

bool RingWriter::claim() noexcept {
    const std::atomic_ref closed(flags_.ring_closed);
    const std::atomic_ref claims(flags_.ring_claims);
    if (closed.load(std::memory_order_relaxed) != 0) return false;
    claims.store(static_cast<std::uint8_t>(claims_ + 1));
    if (closed.load() != 0) {
        claims.store(static_cast<std::uint8_t>(claims_));
        return false;
    }
    ++claims_;
    return true;
}

Request& RingWriter::prepare(SendFragment& fragment, std::size_t frame_size) noexcept {
    write_prefix(fragment.ring_prefix(), frame_size, claims_, secret_);
    Request& request = fragment.as_ring_write;
    request.entry.length = static_cast<std::uint32_t>(filled_size(frame_size));
    request.aim(ring_, std::exchange(offset_, slot_after(offset_, ring_)));
    return request;
}

RingReader::RingReader(BlockLease ring, const PinnedBlock& flags, const RemoteSpan& writers_flags,
                       QueuePair& queue, std::uint64_t secret) noexcept
    : ring_(std::move(ring)),
      flags_(flags),
      writers_flags_(writers_flags),
      queue_(queue),
      secret_(secret) {}

std::optional<ByteView> RingReader::peek() const noexcept {
    return arrived_frame(ring_->data + offset_, taken_ + 1, secret_);
}

void RingReader::advance() noexcept {
    ++taken_;
    offset_ = slot_after(offset_, ring_->span);
}

void RingReader::close() noexcept {
    if (state_ == State::shutting || is_closed() || !set_closed(true)) return;
    Request fetch(IBV_WR_RDMA_READ, flags_.data + offsetof(RingFlags, peers_claims), 1,
                  flags_.local_key);
    fetch.aim(writers_flags_, offsetof(RingFlags, ring_claims));
    queue_.post_fetch(fetch, *this, Purpose::control);
    state_ = State::shutting;
}

void RingReader::reopen() noexcept {
    if (state_ == State::shut && set_closed(false)) state_ = State::open;
}

bool RingReader::set_closed(bool closed) noexcept {
    if (!queue_.has_room()) return false;
    const std::size_t value = closed ? offsetof(RingFlags, yes) : offsetof(RingFlags, no);
    Request write(IBV_WR_RDMA_WRITE, flags_.data + value, 1, flags_.local_key);
    write.aim(writers_flags_, offsetof(RingFlags, ring_closed));
    queue_.post_write(write, nullptr, Purpose::control, false);
    return true;
}

void RingReader::finish(const Failure& failure) noexcept {
    if (failure) return;
    state_ = State::shut;
    writers_claims_ = load<std::uint8_t>(flags_.data + offsetof(RingFlags, peers_claims));
}

}  // namespace farside::btl::verbs
