#pragma once

#include <optional>

#include "mca/datatype/copy.hpp"
#include "opal/queue.hpp"
#include "osc_rdma/message/channel.hpp"
#include "osc_rdma/message/fetches.hpp"
#include "osc_rdma/message/pending_operation.hpp"

namespace farside::osc {

/// Sends one window's operations to one target as active messages.
///
/// Records gather in a batch, which leaves when it is full, at a synchronisation, or at the next
/// poll. Every message has a cost, its size plus that of its reply, and a mark is the total cost up
/// to some message. Confirmations move a mark forward, which both completes operations and returns
/// credit: the cost in flight is bounded, and with it the memory that either side needs.
class Origin final : private DeferredWork, NonMovable {
public:
    using Mark = std::uint64_t;

    explicit Origin(Channel& channel) noexcept : channel_(channel) {}
    ~Origin() {
        channel_.engine().cancel(*this);
        fail_deferred(Status::wrong_epoch);
    }

    /// An operation beyond this is worth finishing behind the program's back.
    static constexpr std::size_t longest_in_call = 1U << 20U;

    /// Consumes the operation's origin buffer, and may wait for credit to do so. But a longer one
    /// with a request is only deferred: polls write it, and the request waits for that.
    void issue(const Operation& operation, std::optional<int> notify, Request* request);
    /// The same for a short one: this is all that most of a burst costs.
    [[gnu::always_inline]] void append(const ShortOperation& operation, Request* request) {
        if (writing_ || batch_.room() < space_for(operation)) [[unlikely]]
            await_room(space_for(operation));
        write_short(operation, request);
    }
    /// Waits until the operations deferred so far have been written. The marks below do that too.
    void finish_deferred() {
        if (!deferred_.empty()) [[unlikely]]
            await_deferred();
    }
    /// Bumps the target's counter, for an operation that is already complete there.
    void notify(int index);

    /// The request goes with the next message, and the target holds all back until it is granted.
    void request_lock(LockKind kind);
    /// Whether that lock is known to have been granted.
    [[nodiscard]] bool has_lock() const noexcept { return lock_flag_ == 0 && reached(locked_); }
    /// Sends the batch, if any, with wire::Flag `flags`.
    void send(std::uint8_t flags, std::uint8_t round = 0);
    /// Sends the batch if it fetches something and no reply is on its way: a request then overlaps
    /// with what the program does next, and a burst of them is still coalesced.
    void fetch_if_idle();

    /// Once reached, all that was issued is complete at the target.
    [[nodiscard]] Mark mark_remote_completion();
    /// Once reached, all results have arrived. Implies keep_order().
    [[nodiscard]] Mark mark_local_completion();
    [[nodiscard]] bool reached(Mark mark) const noexcept { return confirmed_ >= mark; }

    /// Whether anything is not known to be complete at the target.
    [[nodiscard]] bool dirty() const noexcept {
        return unsent() || !reached(sent_) || !deferred_.empty();
    }
    /// Of the messages since the last mark.
    [[nodiscard]] std::size_t recent_cost() const noexcept {
        return sent_ + (batch_.is_open() ? batch_.size() : 0) - marked_;
    }
    [[nodiscard]] bool awaits_reply() const noexcept { return !asked_at_.empty(); }
    /// What the next reply will confirm. One must be awaited.
    [[nodiscard]] Mark next_confirmation() noexcept { return asked_at_.front(); }
    [[nodiscard]] bool has_batch() const noexcept { return batch_.is_open(); }

    /// Lets no later RDMA overtake what has been issued, which the program may take for done.
    void keep_order() noexcept {
        gate_ = sent_;
        batch_gates_ = batch_.is_open();
    }
    /// RDMA bypasses the stream, so it has to wait for the lock, and for keep_order().
    [[nodiscard]] bool gate_open() const noexcept {
        return lock_flag_ == 0 && !batch_gates_ && reached(gate_) && deferred_.empty();
    }
    void pass_gate();

    void on_reply(const wire::Header& header, ByteView data);
    void on_refusal(Status status, std::uint64_t size);
    /// Returns whether any request failed.
    bool abort(Status status) noexcept;

private:
    class Turn;

    /// All of a short operation's record but its offset.
    enum class Shape : std::uint64_t { none };
    /// Beyond this a Repeat saves little, and lets one message ask for too long a reply.
    static constexpr std::size_t max_repeat_bytes = 64;

    static Shape shape_of(const wire::Record& record) noexcept {
        return Shape{static_cast<std::uint64_t>(record.action) |
                     static_cast<std::uint64_t>(record.op) << 16U |
                     static_cast<std::uint64_t>(record.element) << 24U |
                     std::uint64_t{record.length} << 32U};
    }

    bool run_deferred() noexcept override;
    [[nodiscard]] bool unsent() const noexcept { return batch_.is_open() || lock_flag_ != 0; }

    [[gnu::always_inline]] static std::size_t data_size(const wire::Record& record) noexcept {
        return record.length * wire::data_factor(record.action, record.op);
    }
    [[gnu::always_inline]] static std::size_t space_for(const ShortOperation& operation) noexcept {
        return sizeof(wire::Record) + round_up(data_size(operation.record), wire::alignment);
    }
    [[gnu::always_inline]] void write_short(const ShortOperation& operation, Request* request) {
        const wire::Record& record = operation.record;
        if (wire::fetches(record.action)) {
            fetches_.expect(operation.result, record.length, request);
            reply_size_ += record.length;
        }
        write_short_record(operation);
    }
    [[gnu::always_inline]] void write_short_record(const ShortOperation& operation) {
        const wire::Record& record = operation.record;
        const Shape shape = shape_of(record);
        if (shape == last_shape_ && record.length <= max_repeat_bytes &&
            wire::Repeat::holds(record.offset)) {
            batch_.append<wire::Repeat>(record.offset);
        } else {
            batch_.append<wire::Record>(record.action, record.flags, record.op, record.element,
                                        record.length, record.offset);
            last_shape_ = shape;
        }
        const std::size_t size = data_size(record);
        if (size != 0)
            copy_bytes(claim_data(size), static_cast<const std::byte*>(operation.data), size);
    }
    std::byte* claim_data(std::size_t size) noexcept {
        const std::size_t padded = round_up(size, wire::alignment);
        std::byte* data = batch_.claim(padded);
        // The padding must not carry what the fragment held before.
        if (padded != size) store(data + padded - wire::alignment, std::uint64_t{0});
        return data;
    }

    void write_operation(const Operation& operation, Request* request);
    bool advance(PendingOperation& pending);
    void write_run(PendingOperation& pending);
    void defer(const Operation& operation, Request& request);
    void write_deferred();
    void await_deferred();
    bool fail_deferred(Status status) noexcept;
    std::byte* write_record(const wire::Record& record, const Run& run, std::size_t data_size);
    void write_notification(int index, std::uint8_t flags);
    void await_room(std::size_t size);
    void make_room(std::size_t size) {
        if (batch_.room() < size) channel_.wait_until([&] { return try_make_room(size); });
    }
    bool try_make_room(std::size_t size) { return batch_.room() >= size || try_extend(size); }
    bool try_extend(std::size_t size);
    void defer_error(Status status) noexcept;

    Channel& channel_;
    OutgoingMessage batch_;
    std::size_t reply_size_ = 0;      ///< what the batch asks for
    Shape last_shape_ = Shape::none;  ///< of the batch's last record, if that may be repeated
    std::uint8_t lock_flag_ = 0;
    bool batch_gates_ = false;  ///< the gate moves behind the batch when that is sent
    bool writing_ = false;  ///< some thread is in the middle of an operation, or one is deferred

    Mark sent_ = 0;
    Mark asked_ = 0;  ///< the last message that asked for confirmation
    Mark confirmed_ = 0;
    Mark fetched_ = 0;  ///< the last message that asked for data
    Mark gate_ = 0;
    Mark locked_ = 0;  ///< the last message that asked for the lock
    Mark marked_ = 0;
    Queue<std::unique_ptr<PendingOperation>> deferred_;
    Queue<Mark> asked_at_;
    Fetches fetches_{channel_.engine().staging()};
};

}  // namespace farside::osc
