#pragma once

#include "osc_rdma/message/wire.hpp"
#include "osc_rdma/route/router.hpp"

namespace farside::osc {

/// A message being written, with room left for its header. It is written straight into a
/// transport's fragment, or into a spill while the pool is empty, so that nobody waits for one:
/// the origins' credit already bounds how many there can be.
class OutgoingMessage : NonMovable {
public:
    OutgoingMessage() = default;
    ~OutgoingMessage() { discard(); }

    /// Makes room for a body of `size` bytes, and for up to `most` where that costs nothing more.
    void open(Link& link, std::size_t size, std::size_t most) {
        link_ = &link;
        fragment_ = link.port.allocate(link.peer, header_size + size);
        if (!fragment_) [[unlikely]]
            fragment_ = &btl::Port::spill(header_size + size);
        const std::size_t given =
            (fragment_->capacity - header_size) / wire::alignment * wire::alignment;
        next_ = fragment_->payload + header_size;
        end_ = next_ + std::max(std::min(given, most), size);
    }

    /// Moves to a larger fragment if need be, with a body of `most` bytes at the most. Returns
    /// whether there is room for `more`. So a message costs memory in proportion to what it holds.
    [[gnu::noinline]] bool widen(std::size_t more, std::size_t most) {
        const std::size_t used = size() - header_size;
        if (room() >= more || used + room() >= most) return room() >= more;
        OutgoingMessage wider;
        wider.open(*link_, std::min(std::max(used + more, 4 * used), most), most);
        std::memcpy(wider.claim(used), fragment_->payload + header_size, used);
        std::swap(next_, wider.next_);
        std::swap(end_, wider.end_);
        std::swap(fragment_, wider.fragment_);
        return room() >= more;
    }

    /// Lets the transport wait for the next message, which must come soon, or else a poll.
    void promise_more() noexcept { fragment_->more_follow = true; }
    // Either closes the message.
    void send(const wire::Header& header) {
        store(fragment_->payload, header);
        fragment_->length = size();
        fragment_->tag = 0;
        link_->port.send(link_->peer, *close());
    }
    void discard() noexcept {
        if (fragment_) link_->port.release(link_->peer, *close());
    }

    [[nodiscard]] bool is_open() const noexcept { return fragment_ != nullptr; }
    /// 0 unless it is open.
    [[nodiscard]] std::size_t room() const noexcept { return end_ - next_; }
    [[nodiscard]] std::size_t size() const noexcept { return next_ - fragment_->payload; }

    /// The next `size` bytes of the body, for the caller to fill.
    std::byte* claim(std::size_t size) noexcept { return std::exchange(next_, next_ + size); }
    /// Builds it in place: a copy would load in one piece what was just stored field by field, and
    /// that stalls the CPU.
    template <class T, class... Fields>
    void append(Fields... fields) noexcept {
        static_assert(sizeof(T) % wire::alignment == 0 && alignof(T) <= wire::alignment);
        new (claim(sizeof(T))) T{fields...};
    }

private:
    static constexpr std::size_t header_size = sizeof(wire::Header);

    btl::Fragment* close() noexcept {
        next_ = end_ = nullptr;
        return std::exchange(fragment_, nullptr);
    }

    std::byte* next_ = nullptr;
    std::byte* end_ = nullptr;
    btl::Fragment* fragment_ = nullptr;
    Link* link_ = nullptr;
};

}  // namespace farside::osc
