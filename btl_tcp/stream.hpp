#pragma once

#include <optional>

#include "btl_tcp/shared_state.hpp"
#include "opal/queue.hpp"
#include "opal/system.hpp"

namespace farside::btl::tcp {

/// The frames on one connection whose Hello has been checked. Puts and gets go between the socket
/// and their own memory. Writing is in transmit.cpp, and reading in receive.cpp.
class Stream : NonMovable {
public:
    Stream(SharedState& shared, Descriptor socket, std::uint64_t peers_name) noexcept
        : shared_(shared), socket_(std::move(socket)), peers_name_(peers_name) {}
    ~Stream() { drop_all(nullptr); }

    [[nodiscard]] int socket() const noexcept { return socket_.get(); }

    // As Context's, on a stream that has not failed. They throw only for lack of memory.
    Posted send(Fragment& fragment);
    Posted put(LocalSpan from, const RemoteRange& to, Completion& done);
    Posted get(LocalSpan to, const RemoteRange& from, Completion& done);

    /// Reads once and writes once, runs callbacks, and returns how many things it did.
    unsigned serve() noexcept;
    /// Whether it needs serving as soon as the socket has room.
    [[nodiscard]] bool is_blocked() const noexcept { return !output_.empty() && !receiving_; }
    /// Whether its last few reads were short.
    [[nodiscard]] bool is_chatting() const noexcept { return short_reads_ > 2; }
    [[nodiscard]] bool has_unfinished() const noexcept {
        return !output_.empty() || !puts_.empty() || !gets_.empty();
    }

    /// From now on it touches nobody's memory. Its socket turns readable, so that its owner
    /// notices.
    void abort(const Failure& failure) noexcept;
    [[nodiscard]] const Failure& failure() const noexcept { return failure_; }
    [[nodiscard]] bool uses(const Opening& opening) noexcept;
    /// Ends all that is unfinished: by callbacks with `failure`, or without any if that is null.
    void drop_all(const Failure* failure) noexcept;

private:
    struct Head {
        Header header;
        RemoteRange range;
    };
    /// A frame on its way out: `head_size` bytes of `head`, the body, and padding.
    struct Frame {
        Head head;
        std::size_t head_size = 0;
        ByteView body;
        Fragment* fragment = nullptr;
        Opening* opening = nullptr;
        /// Whether the body goes by the ZeroCopySender. A fragment is reused as soon as it is
        /// written.
        bool is_loan = !fragment && body.size() >= ZeroCopySender::shortest_loan;

        [[nodiscard]] std::size_t size() const noexcept {
            return head_size + round_up(body.size(), alignment);
        }
    };
    struct Write {
        std::size_t size;
        bool is_short;  ///< so that another must wait
    };
    struct Get {
        std::span<std::byte> to;
        Completion* done = nullptr;
    };
    /// The data of a put, or of the answer to a get, on its way in.
    struct IncomingTransfer {
        std::span<std::byte> rest;
        std::size_t padding;
        Opening* opening;      ///< null for a get
        bool by_copy = false;  ///< the kernel can't write there
    };

    void submit(const Frame& frame, bool may_wait);
    Posted start_transfer(const Frame& frame);
    void enqueue(const Frame& frame);
    unsigned transmit() noexcept;
    Write lend(std::size_t room) noexcept;
    Write copy(std::size_t room) noexcept;
    void retire(const Frame& frame, const Failure* outcome) noexcept;

    unsigned receive();
    bool read_more();
    bool take_frame();
    bool land();
    Opening* admit(const Head& head) noexcept;
    void confirm_puts(std::size_t count) noexcept;
    void acknowledge();

    SharedState& shared_;
    Descriptor socket_;
    std::uint64_t peers_name_;
    Failure failure_;

    Queue<Frame> output_;
    std::size_t written_ = 0;      ///< of the first frame
    std::size_t held_frames_ = 0;  ///< that have waited for company, and not yet for the socket
    std::size_t held_bytes_ = 0;
    bool has_lent_ = false;
    std::size_t queued_fragments_ = 0;
    std::size_t queued_answers_ = 0;
    Queue<Completion*> puts_;
    std::size_t puts_written_ = 0;  ///< of those
    Queue<Get> gets_;

    ReadBuffer* buffer_ = nullptr;
    std::span<std::byte> unread_;  ///< in the buffer
    std::size_t lacking_ = 0;      ///< of the message that starts there
    std::optional<IncomingTransfer> incoming_;
    std::size_t short_reads_ = 0;    ///< in a row
    std::uint32_t puts_landed_ = 0;  ///< and not yet acknowledged
    bool receiving_ = false;         ///< what callbacks post meanwhile shares one write
};

}  // namespace farside::btl::tcp
