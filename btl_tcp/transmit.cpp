#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include "btl_tcp/stream.hpp"

namespace farside::btl::tcp {
namespace {

/// What a peer that doesn't read may tie up.
constexpr std::size_t max_queued_fragments = 32;
/// A write costs its caller the copy, so the rest of a large transfer is left to progress.
constexpr std::size_t longest_write = (1U << 20U) + 4096;
/// Worth making without waiting for more.
constexpr std::size_t long_write = 512U << 10U;
constexpr std::size_t frames_per_write = 32;
constexpr std::array<std::byte, alignment> zeroes{};

/// The kernel refuses a page that its owner has protected to learn of its use, whereas a load
/// raises the fault that the owner is waiting for.
void touch(std::span<const iovec> pieces) noexcept {
    constexpr std::size_t smallest_page = 4096;
    for (const iovec& piece : pieces) {
        const volatile char* bytes = static_cast<const char*>(piece.iov_base);
        for (std::size_t at = 0; at < piece.iov_len; at += smallest_page) (void)bytes[at];
        (void)bytes[piece.iov_len - 1];
    }
}

}  // namespace

Posted Stream::send(Fragment& fragment) {
    if (queued_fragments_ == max_queued_fragments) return Posted::try_again;
    std::byte* const start = fragment.payload - sizeof(Header);
    store(start,
          Header{Kind::message, fragment.tag, 0, static_cast<std::uint32_t>(fragment.length)});
    std::memset(fragment.payload + fragment.length, 0, padding_for(fragment.length));
    const ByteView whole(start, sizeof(Header) + round_up(fragment.length, alignment));

    output_.reserve_one();
    if (output_.empty() && !receiving_ && !fragment.more_follow) {
        const ssize_t count = ::send(socket(), whole.data(), whole.size(), MSG_NOSIGNAL);
        if (count == std::ssize(whole)) [[likely]] {
            fragment.recycle();
            return Posted::done;
        }
        written_ = std::max<ssize_t>(count, 0);
    }
    ++queued_fragments_;
    const Frame frame{.head = {}, .body = whole, .fragment = &fragment};
    // Writing it now would run its callback outside progress().
    fragment.completion ? enqueue(frame) : submit(frame, fragment.more_follow);
    return Posted::in_flight;
}

Posted Stream::put(LocalSpan from, const Aim& to, Completion& done) {
    puts_.reserve_one();
    const Header header{Kind::put, 0, 0, static_cast<std::uint32_t>(from.size)};
    const Posted posted = start_transfer({{header, to}, sizeof(Head), {from.start, from.size}});
    if (posted == Posted::in_flight) puts_.push(&done);
    return posted;
}

Posted Stream::get(LocalSpan to, const Aim& from, Completion& done) {
    gets_.reserve_one();
    const Header header{Kind::get, 0, 0, static_cast<std::uint32_t>(to.size)};
    const Posted posted = start_transfer({{header, from}, sizeof(Head), {}});
    if (posted == Posted::in_flight) gets_.push({{to.start, to.size}, &done});
    return posted;
}

Posted Stream::start_transfer(const Frame& frame) {
    if (puts_.size() + gets_.size() == max_unanswered) return Posted::try_again;
    submit(frame, !puts_.empty() || !gets_.empty());  // which are a burst's earlier ones
    ++commons_.unfinished;
    return Posted::in_flight;
}

/// The kernel moves data far faster in a few long writes than in many short ones.
void Stream::submit(const Frame& frame, bool may_wait) {
    const bool is_held_up = output_.size() != held_frames_ || receiving_;
    enqueue(frame);
    if (is_held_up) return;
    ++held_frames_;
    held_bytes_ += frame.size();
    if (!may_wait || held_bytes_ >= long_write || held_frames_ == frames_per_write) transmit();
}

void Stream::enqueue(const Frame& frame) {
    output_.push(frame);
    ++commons_.unfinished;
}

/// An error leaves the frames queued: reading finds it too, after all that arrived before it.
unsigned Stream::transmit() noexcept {
    std::array<iovec, 3 * frames_per_write> pieces;
    held_frames_ = held_bytes_ = 0;
    std::size_t count = 0;
    std::size_t skip = written_;
    std::size_t room = longest_write;
    const auto add = [&](ByteView bytes) {
        const std::size_t skipped = std::min(skip, bytes.size());
        const std::size_t size = std::min(room, bytes.size() - skipped);
        skip -= skipped;
        room -= size;
        if (size != 0) pieces[count++] = {const_cast<std::byte*>(bytes.data()) + skipped, size};
    };
    for (std::size_t index = 0; index < std::min(output_.size(), frames_per_write); ++index) {
        const Frame& frame = output_[index];
        add(bytes_of(frame.head).first(frame.head_size));
        add(frame.body);
        add(ByteView(zeroes).first(padding_for(frame.body.size())));
    }

    msghdr message{};
    message.msg_iov = pieces.data();
    message.msg_iovlen = count;
    const ssize_t sent = sendmsg(socket(), &message, MSG_NOSIGNAL);
    if (sent < 0 && errno == EFAULT) touch(std::span(pieces).first(count));
    if (sent <= 0) return 0;

    constexpr Failure none;
    for (written_ += sent; !output_.empty() && written_ >= output_.front().size();) {
        const Frame frame = output_.pop();
        written_ -= frame.size();
        retire(frame, &none);
    }
    return 1;
}

void Stream::retire(const Frame& frame, const Failure* outcome) noexcept {
    --commons_.unfinished;
    if (frame.head.header.kind == Kind::put) ++puts_written_;
    if (frame.head.header.kind >= Kind::data) --queued_answers_;
    if (frame.opening) --frame.opening->users;
    if (!frame.fragment) return;
    --queued_fragments_;
    Completion* const completion = frame.fragment->completion;
    frame.fragment->recycle();
    if (completion && outcome) completion->complete(*outcome);
}

}  // namespace farside::btl::tcp
