#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include "btl_tcp/stream.hpp"

namespace farside::btl::tcp {
namespace {

/// What a peer that doesn't read may tie up.
constexpr std::size_t max_queued_fragments = 32;
/// Writing costs its caller time, so the rest of a large transfer is left to progress.
constexpr std::size_t longest_turn = (1U << 20U) + 4096;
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

Posted Stream::put(LocalSpan from, const RemoteRange& to, Completion& done) {
    puts_.reserve_one();
    const Header header{Kind::put, 0, 0, static_cast<std::uint32_t>(from.size)};
    const Posted posted = start_transfer({{header, to}, sizeof(Head), {from.start, from.size}});
    if (posted == Posted::in_flight) puts_.push(&done);
    return posted;
}

Posted Stream::get(LocalSpan to, const RemoteRange& from, Completion& done) {
    gets_.reserve_one();
    const Header header{Kind::get, 0, 0, static_cast<std::uint32_t>(to.size)};
    const Posted posted = start_transfer({{header, from}, sizeof(Head), {}});
    if (posted == Posted::in_flight) gets_.push({{to.start, to.size}, &done});
    return posted;
}

Posted Stream::start_transfer(const Frame& frame) {
    if (puts_.size() + gets_.size() == max_unanswered) return Posted::try_again;
    submit(frame, !puts_.empty() || !gets_.empty());  // which are a burst's earlier ones
    ++shared_.unfinished;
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
    ++shared_.unfinished;
}

/// An error leaves the frames queued: reading finds it too, after all that arrived before it.
unsigned Stream::transmit() noexcept {
    held_frames_ = held_bytes_ = 0;
    std::size_t room = longest_turn;
    for (bool goes_on = true; goes_on && room != 0 && !output_.empty() && !failure_;) {
        const Frame& first = output_.front();
        const bool lends = first.is_loan && written_ >= first.head_size &&
                           written_ < first.head_size + first.body.size();
        const Write write = lends ? lend(room) : copy(room);
        goes_on = !write.is_short;
        room -= write.size;

        constexpr Failure none;
        for (written_ += write.size; !output_.empty() && written_ >= output_.front().size();) {
            const Frame frame = output_.pop();
            written_ -= frame.size();
            retire(frame, &none);
        }
    }
    return room == longest_turn ? 0 : 1;
}

/// Writes more of the first frame's body.
Stream::Write Stream::lend(std::size_t room) noexcept {
    Frame& frame = output_.front();
    const ByteView rest = frame.body.subspan(written_ - frame.head_size);
    const ByteView part = rest.first(std::min(room, rest.size()));
    const bool more_follow = output_.size() > 1 || written_ + part.size() != frame.size();
    const std::optional<std::size_t> sent =
        shared_.zero_copy_sender.lend(socket(), part, more_follow);
    frame.is_loan = sent.has_value();
    if (!sent) return copy(room);
    has_lent_ = true;
    return {*sent, *sent != part.size()};
}

/// Writes frames up to the next body that is to be lent.
Stream::Write Stream::copy(std::size_t room) noexcept {
    std::array<iovec, 3 * frames_per_write> pieces;
    std::size_t count = 0;
    std::size_t skip = written_;
    const std::size_t most = room;
    const auto add = [&](ByteView bytes) {
        const std::size_t skipped = std::min(skip, bytes.size());
        const std::size_t size = std::min(room, bytes.size() - skipped);
        skip -= skipped;
        room -= size;
        if (size != 0) pieces[count++] = {const_cast<std::byte*>(bytes.data()) + skipped, size};
    };
    bool loan_follows = false;
    for (std::size_t index = 0; index < std::min(output_.size(), frames_per_write); ++index) {
        const Frame& frame = output_[index];
        add(bytes_of(frame.head).first(frame.head_size));
        loan_follows = frame.is_loan && skip < frame.body.size();
        if (loan_follows) break;
        add(frame.body);
        add(ByteView(zeroes).first(padding_for(frame.body.size())));
    }

    msghdr message{};
    message.msg_iov = pieces.data();
    message.msg_iovlen = count;
    const ssize_t sent = sendmsg(socket(), &message, MSG_NOSIGNAL | (loan_follows ? MSG_MORE : 0));
    if (sent < 0 && errno == EFAULT) touch(std::span(pieces).first(count));
    const std::size_t size = std::max<ssize_t>(sent, 0);
    return {size, size != most - room};
}

void Stream::retire(const Frame& frame, const Failure* outcome) noexcept {
    --shared_.unfinished;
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
