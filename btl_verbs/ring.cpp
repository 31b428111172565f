#include "btl_verbs/ring.hpp"

#include <atomic>

namespace farside::btl::verbs {
namespace {

constexpr std::size_t word = sizeof(std::uint64_t);

constexpr std::size_t written_size(std::size_t frame_size) noexcept {
    return sizeof(RingPrefix) + round_up(frame_size, word);
}

/// Hashes the prefix's other fields as given, since the slot's own may still be changing.
std::uint64_t seal_of(const RingPrefix& prefix, const std::byte* slot,
                      std::uint64_t secret) noexcept {
    const auto mix = [](std::uint64_t value) {
        const __uint128_t product = static_cast<__uint128_t>(value) * 0x9E3779B97F4A7C15U;
        return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64U);
    };
    std::uint64_t hash = mix(secret ^ (std::uint64_t{prefix.sequence} << 32U | prefix.frame_size));
    for (std::size_t at = sizeof prefix; at < written_size(prefix.frame_size); at += word) {
        hash = mix(hash ^ load<std::uint64_t>(slot + at));
    }
    return hash;
}

std::size_t slot_after(std::size_t offset, const RemoteSpan& ring) noexcept {
    return offset + 2 * ring_slot_size <= ring.size ? offset + ring_slot_size : 0;
}

}  // namespace

bool RingWriter::claim() noexcept {
    const std::atomic_ref closed(mailbox_.ring_closed);
    const std::atomic_ref claims(mailbox_.ring_claims);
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
    RingPrefix prefix{0, claims_, static_cast<std::uint32_t>(frame_size)};
    prefix.seal = seal_of(prefix, fragment.ring_prefix(), secret_);
    store(fragment.ring_prefix(), prefix);

    Request& request = fragment.as_ring_write;
    request.entry.length = static_cast<std::uint32_t>(written_size(frame_size));
    request.aim(ring_, std::exchange(offset_, slot_after(offset_, ring_)));
    return request;
}

RingReader::RingReader(const SharedBlock& ring, const SharedBlock& mailbox,
                       const RemoteSpan& writers_mailbox, SendQueue& queue,
                       std::uint64_t secret) noexcept
    : ring_(ring),
      mailbox_(mailbox),
      writers_mailbox_(writers_mailbox),
      queue_(queue),
      secret_(secret) {}

std::optional<ByteView> RingReader::peek() const noexcept {
    const std::byte* slot = ring_.data + offset_;
    const auto prefix = load<RingPrefix>(slot);
    std::atomic_signal_fence(std::memory_order_acquire);  // work on the copy, not on the slot
    if (prefix.sequence != taken_ + 1 || prefix.frame_size > small_frame ||
        prefix.seal != seal_of(prefix, slot, secret_)) {
        return std::nullopt;
    }
    std::atomic_thread_fence(std::memory_order_acquire);
    return ByteView(slot + sizeof prefix, prefix.frame_size);
}

void RingReader::advance() noexcept {
    ++taken_;
    offset_ = slot_after(offset_, ring_.span);
}

void RingReader::close() noexcept {
    if (state_ == State::shutting || is_closed() || !set_closed(true)) return;
    Request fetch(IBV_WR_RDMA_READ, mailbox_.data + offsetof(Mailbox, peers_claims), 1,
                  mailbox_.local_key);
    fetch.aim(writers_mailbox_, offsetof(Mailbox, ring_claims));
    if (queue_.post_fetch(fetch, *this, Purpose::control) != Posted::failed) {
        state_ = State::shutting;
    }
}

void RingReader::reopen() noexcept {
    if (state_ == State::shut && set_closed(false)) state_ = State::open;
}

bool RingReader::set_closed(bool closed) noexcept {
    if (!queue_.has_room()) return false;
    const std::size_t value = closed ? offsetof(Mailbox, yes) : offsetof(Mailbox, no);
    Request write(IBV_WR_RDMA_WRITE, mailbox_.data + value, 1, mailbox_.local_key);
    write.aim(writers_mailbox_, offsetof(Mailbox, ring_closed));
    return queue_.post_write(write, nullptr, Purpose::control) != Posted::failed;
}

void RingReader::finish(const Failure& failure) noexcept {
    if (failure) return;
    state_ = State::shut;
    writers_claims_ = load<std::uint8_t>(mailbox_.data + offsetof(Mailbox, peers_claims));
}

}  // namespace farside::btl::verbs
