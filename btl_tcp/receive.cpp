#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include "btl_tcp/sockets.hpp"
#include "btl_tcp/stream.hpp"

namespace farside::btl::tcp {
namespace {

constexpr Failure malformed{Status::transport_failed, EPROTO, "the peer sent a malformed frame"};
constexpr Failure trespass{Status::transport_failed, EACCES,
                           "the peer aimed at memory that isn't open to it"};
/// Enough that the answers to a stream of requests make a long write.
constexpr unsigned reads_per_turn = 8;
/// An acknowledgement may wait for a put of up to this size, and then serve for both.
constexpr std::size_t short_put = 256U << 10U;

}  // namespace

unsigned Stream::receive() {
    unsigned reads = 0;
    while (reads < reads_per_turn && !failure_ && read_more()) {
        ++reads;
        while (!failure_ && (incoming_ ? land() : take_frame())) {
        }
        if (!incoming_ && unread_.empty()) break;
    }
    if (unread_.empty() && buffer_) shared_.buffers.put(*std::exchange(buffer_, nullptr));
    if (puts_landed_ != 0) acknowledge();
    return reads;
}

/// Returns whether there is anything new.
bool Stream::read_more() {
    if (!buffer_) buffer_ = shared_.buffers.get();
    if (!buffer_) throw std::bad_alloc();
    if (!unread_.empty()) std::memmove(buffer_->data, unread_.data(), unread_.size());
    unread_ = {buffer_->data, unread_.size()};

    const bool lands = incoming_ && !incoming_->by_copy && !incoming_->rest.empty();
    const std::span<std::byte> direct = lands ? incoming_->rest : std::span<std::byte>();
    // What follows unaligned data starts as far into a word as it does in the stream.
    if (incoming_)
        unread_ = {
            buffer_->data + padding_for(incoming_->padding + (lands ? 0 : incoming_->rest.size())),
            0};
    std::byte* const end = unread_.data() + unread_.size();
    const std::size_t room = lacking_ + ReadBuffer::lookahead;

    std::array<iovec, 2> pieces{{{direct.data(), direct.size()}, {end, room}}};
    msghdr message{};
    message.msg_iov = pieces.data();
    message.msg_iovlen = pieces.size();
    const ssize_t count = lands ? recvmsg(socket(), &message, 0) : recv(socket(), end, room, 0);
    if (count > 0) [[likely]] {
        short_reads_ = std::cmp_less(count, ReadBuffer::lookahead) ? short_reads_ + 1 : 0;
        const std::size_t landed = std::min<std::size_t>(count, direct.size());
        if (lands) incoming_->rest = direct.subspan(landed);
        unread_ = {unread_.data(), unread_.size() + count - landed};
        return true;
    }
    if (count < 0 && errno == EFAULT && lands) {
        // Its owner has protected it to learn of writes, and is waiting for a store to fault.
        incoming_->by_copy = true;
        return true;
    }
    if (count == 0 || (errno != EAGAIN && errno != EINTR))
        abort(failure_of(count == 0 ? 0 : errno));
    return false;
}

/// Returns false if the frame isn't all there yet. A transfer's data needn't be.
bool Stream::take_frame() {
    lacking_ = 0;
    if (unread_.size() < sizeof(Header)) return false;
    const auto header = load<Header>(unread_.data());
    const std::size_t padding = padding_for(header.length);
    const bool is_aimed = header.kind == Kind::put || header.kind == Kind::get;
    std::size_t size = is_aimed ? sizeof(Head) : sizeof(Header);
    if (header.kind == Kind::message) {
        if (header.length > max_message) return abort(malformed), false;
        size += header.length + padding;
    }
    if (unread_.size() < size) {
        lacking_ = size - unread_.size();
        return false;
    }
    const std::byte* const frame = unread_.data();
    unread_ = unread_.subspan(size);

    if (header.kind == Kind::message) [[likely]] {
        shared_.config.receiver->on_message(peers_name_, header.tag,
                                            {frame + sizeof header, header.length});
    } else if (is_aimed) {
        const auto head = load<Head>(frame);
        Opening* const opening = admit(head);
        if (!opening) return false;
        const std::span<std::byte> memory =
            opening->memory.subspan(head.range.offset, header.length);
        if (header.kind == Kind::put) {
            incoming_ = {memory, padding, opening};
        } else {
            enqueue({{{Kind::data, 0, 0, header.length}, {}},
                     sizeof(Header),
                     memory,
                     nullptr,
                     opening});
            ++queued_answers_;
        }
        ++opening->users;
    } else if (header.kind == Kind::data && !gets_.empty() &&
               gets_.front().to.size() == header.length) {
        incoming_ = {gets_.front().to, padding, nullptr};
    } else if (header.kind == Kind::done && header.length <= puts_written_) {
        confirm_puts(header.length);
    } else {
        abort(malformed);
    }
    return true;
}

Opening* Stream::admit(const Head& head) noexcept {
    if (queued_answers_ + puts_landed_ >= max_unanswered) return abort(malformed), nullptr;
    const auto found = shared_.openings.find(head.range.key);
    if (found != shared_.openings.end()) {
        const std::size_t size = found->second.memory.size();
        if (head.range.offset <= size && head.header.length <= size - head.range.offset)
            return &found->second;
    }
    return abort(trespass), nullptr;
}

/// Returns whether the transfer has ended.
bool Stream::land() {
    const std::size_t size = std::min(incoming_->rest.size(), unread_.size());
    std::copy_n(unread_.data(), size, incoming_->rest.data());
    incoming_->rest = incoming_->rest.subspan(size);
    const std::size_t padding = std::min(incoming_->padding, unread_.size() - size);
    incoming_->padding -= padding;
    unread_ = unread_.subspan(size + padding);
    if (!incoming_->rest.empty() || incoming_->padding != 0) return false;

    Opening* const opening = incoming_->opening;
    incoming_.reset();
    if (opening) {
        --opening->users;
        ++puts_landed_;
    } else {
        --shared_.unfinished;
        gets_.pop().done->complete({});
    }
    return true;
}

void Stream::confirm_puts(std::size_t count) noexcept {
    puts_written_ -= count;
    shared_.unfinished -= count;
    for (; count != 0; --count) puts_.pop()->complete({});
}

void Stream::acknowledge() {
    const bool may_wait = incoming_ && incoming_->opening && incoming_->rest.size() <= short_put &&
                          puts_landed_ < max_unanswered / 8 && output_.empty();
    if (may_wait) return;
    enqueue({{{Kind::done, 0, 0, std::exchange(puts_landed_, 0)}, {}}, sizeof(Header), {}});
    ++queued_answers_;
}

}  // namespace farside::btl::tcp
