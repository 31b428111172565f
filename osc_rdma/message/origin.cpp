#include "osc_rdma/message/origin.hpp"

namespace farside::osc {
namespace {

using wire::Action;
using wire::Record;

/// However short, a message ties up a fragment.
constexpr std::size_t least_cost = 4096;
constexpr std::size_t largest_prefix = sizeof(Record) + sizeof(wire::Stride);
/// A batch with less room than this for data is not worth splitting a run for.
constexpr std::size_t least_data = 128;

Record record_for(const Operation& operation, Action action, std::uint8_t flags) noexcept {
    return {action, flags, operation.op, operation.element, 0, 0};
}

}  // namespace

/// Keeps an operation's records together, although waiting for credit lets other threads in.
/// An operation that ends halfway would leave the stream out of step, so that ends the window.
class Origin::Turn {
public:
    template <class Write>
    static void take(Origin& origin, Write&& write) {
        Dispatcher& dispatcher = origin.channel_.dispatcher();
        dispatcher.wait_until([&] { return !origin.writing_; }, [] {});
        origin.writing_ = true;
        try {
            write();
        } catch (...) {
            dispatcher.fail_window();
        }
        origin.writing_ = false;
        dispatcher.errors.check();
    }
};

void Origin::issue(const Operation& operation, std::optional<int> notify, Request* request) {
    // Each that waited to be read from a device would tie up pinned buffers.
    if (request && !notify && operation.size > longest_in_call && !operation.placement.origin)
        return defer(operation, *request);
    Turn::take(*this, [&] {
        if (operation.size != 0) write_operation(operation, request);
        if (notify) {
            write_notification(*notify, operation.size != 0 ? Record::continues : 0);
            send(0);
        }
    });
}

void Origin::notify(int index) {
    Turn::take(*this, [&] {
        write_notification(index, 0);
        send(0);
    });
}

void Origin::write_operation(const Operation& operation, Request* request) {
    if (operation.dense && operation.size <= ShortOperation::max_size &&
        !operation.placement.origin) {
        const ShortOperation whole{{operation.action, 0, operation.op, operation.element,
                                    static_cast<std::uint32_t>(operation.size), operation.offset},
                                   operation.origin.address,
                                   operation.result.address};
        make_room(space_for(whole));
        if (!operation.placement.result) return write_short(whole, request);
        fetches_.expect(operation, request);
        reply_size_ += operation.size;
        return write_short_record(whole);
    }
    PendingOperation pending(operation, request, channel_.dynamic());
    channel_.wait_until([&] { return advance(pending); });
}

/// Writes as much as there is credit for, and returns whether that was all.
bool Origin::advance(PendingOperation& pending) {
    const Operation& operation = pending.operation;
    if (!std::exchange(pending.begun, true) && operation.result.type)
        fetches_.expect(operation, pending.request);
    while (pending.probed && pending.unprobed != 0) {
        if (!try_make_room(largest_prefix)) return false;
        Run run = pending.probed->next(std::min(pending.unprobed, wire::max_probe_bytes));
        pending.unprobed -= run.bytes();
        run.offset += operation.offset;
        write_record(
            record_for(operation, Action::probe, std::exchange(pending.flags, Record::continues)),
            run, 0);
    }
    while (pending.unwritten != 0) {
        if (!try_make_room(largest_prefix + least_data)) return false;
        write_run(pending);
    }
    return true;
}

void Origin::write_run(PendingOperation& pending) {
    const Operation& operation = pending.operation;
    const std::size_t left = pending.unwritten;
    std::size_t room = std::min(channel_.body_size(), wire::max_run_bytes);
    if (pending.origin) {
        batch_.widen(largest_prefix + round_up(std::min(left, room), wire::alignment),
                     channel_.body_size());
        room = std::min(room, batch_.room() - largest_prefix);
    }
    Run run = pending.target.next(left <= room ? left : room - room % operation.unit());
    run.offset += operation.offset;
    const std::size_t size = run.bytes();
    const Record record =
        record_for(operation, operation.action, std::exchange(pending.flags, Record::continues));
    std::byte* data = write_record(record, run, pending.origin ? size : 0);
    if (pending.reader) [[unlikely]] {
        pending.reader->pack(data, size);
    } else if (pending.origin) {
        pack(data, operation.origin_base(), *pending.origin, size);
    }
    pending.unwritten -= size;
    if (operation.result.type) reply_size_ += size;
    if (reply_size_ < channel_.engine().settings().max_in_flight / 4) return;
    if (pending.unwritten != 0) batch_.promise_more();
    send(0);
}

void Origin::defer(const Operation& operation, Request& request) {
    channel_.dispatcher().wait_until([&] { return !writing_ || !deferred_.empty(); }, [] {});
    auto pending = std::make_unique<PendingOperation>(operation, &request, channel_.dynamic());
    const auto kept = [](const Datatype* type) {
        return type ? Ref(*type) : Ref<const Datatype>();
    };
    pending->kept_types = {kept(operation.type), kept(operation.origin.type),
                           kept(operation.result.type)};
    channel_.engine().schedule(*this);
    deferred_.push(std::move(pending));
    request.add_child();
    writing_ = true;
}

void Origin::write_deferred() {
    while (!deferred_.empty() && advance(*deferred_.front())) {
        keep_order();
        deferred_.pop()->request->finish_child(Status::ok);
        writing_ = !deferred_.empty();
    }
}

void Origin::await_deferred() {
    const std::size_t last = deferred_.pushed();
    channel_.wait_until([&] { return deferred_.popped() >= last; });
}

bool Origin::fail_deferred(Status status) noexcept {
    const bool any = !deferred_.empty();
    while (!deferred_.empty()) deferred_.pop()->request->finish_child(status);
    return any;
}

/// Returns where the record's data goes.
inline std::byte* Origin::write_record(const Record& record, const Run& run,
                                       std::size_t data_size) {
    const bool strided = run.count != 1;
    last_shape_ = Shape::none;
    batch_.append<Record>(
        record.action, static_cast<std::uint8_t>(record.flags | (strided ? Record::strided : 0)),
        record.op, record.element, static_cast<std::uint32_t>(run.length), run.offset);
    if (strided) batch_.append<wire::Stride>(run.count, run.stride);
    return claim_data(data_size);
}

void Origin::write_notification(int index, std::uint8_t flags) {
    make_room(sizeof(Record));
    last_shape_ = Shape::none;
    batch_.append<Record>(Action::notify, flags, Op::no_op, Element::mixed, 0U, index);
}

[[gnu::noinline]] void Origin::await_room(std::size_t size) {
    channel_.wait_until([&] { return !writing_ && try_make_room(size); });
}

/// Widens the batch, or else sends it and opens another if there is credit for that.
[[gnu::noinline]] bool Origin::try_extend(std::size_t size) {
    Engine& engine = channel_.engine();
    if (batch_.is_open()) {
        if (batch_.widen(size, channel_.body_size())) return true;
        // Whoever has filled one batch will fill the next.
        size = channel_.body_size();
        batch_.promise_more();
        send(0);
    }
    if (channel_.dispatcher().errors.failed() ||
        sent_ - confirmed_ >= engine.settings().max_in_flight)
        return false;
    engine.limit_deferred_work();
    engine.schedule(*this);
    channel_.open(batch_, size);
    last_shape_ = Shape::none;
    return true;
}

void Origin::request_lock(LockKind kind) {
    channel_.engine().schedule(*this);
    lock_flag_ = kind == LockKind::shared ? wire::lock_shared : wire::lock_exclusive;
}

[[gnu::noinline]] void Origin::send(std::uint8_t flags, std::uint8_t round) {
    channel_.dispatcher().errors.check();
    try {
        const bool changes_target = unsent() || flags == (wire::unlock | wire::confirm);
        if (!batch_.is_open()) channel_.open(batch_, 0);
        if (changes_target) sent_ += std::max(least_cost, batch_.size() + reply_size_);
        if (std::exchange(batch_gates_, false) || lock_flag_ != 0) gate_ = sent_;
        if (lock_flag_ != 0) locked_ = sent_;
        if (reply_size_ != 0) fetched_ = sent_;
        if (reply_size_ != 0 || lock_flag_ != 0 ||
            sent_ - asked_ >= channel_.engine().settings().max_in_flight / 4) {
            flags |= wire::confirm;
        }
        if ((flags & wire::confirm) != 0) asked_at_.push(asked_ = sent_);
        flags |= std::exchange(lock_flag_, 0);
        reply_size_ = 0;
        channel_.send(batch_, {.subject = wire::Subject::requests, .flags = flags, .round = round});
    } catch (...) {
        channel_.dispatcher().fail_window();
        channel_.dispatcher().errors.check();
    }
}

void Origin::fetch_if_idle() {
    if (reply_size_ != 0 && !awaits_reply()) send(0);
}

bool Origin::run_deferred() noexcept {
    try {
        write_deferred();
        if (unsent()) send(0);
    } catch (...) {
        channel_.dispatcher().fail_window();
    }
    return deferred_.empty();
}

Origin::Mark Origin::mark_remote_completion() {
    finish_deferred();
    if (unsent() || asked_ != sent_) send(wire::confirm);
    return marked_ = sent_;
}

Origin::Mark Origin::mark_local_completion() {
    finish_deferred();
    if (reply_size_ != 0) send(0);
    keep_order();
    marked_ = sent_ + (batch_.is_open() ? batch_.size() : 0);
    return fetched_;
}

void Origin::pass_gate() {
    if (gate_open()) return;
    const Mark mark = mark_remote_completion();
    channel_.wait_until([&] { return reached(mark); });
}

void Origin::on_reply(const wire::Header& header, ByteView data) {
    fetches_.deliver(data);
    if ((header.flags & wire::confirm) == 0) return;
    fetches_.finish_writes();
    if (asked_at_.empty()) wire::malformed("a confirmation that nothing asked for");
    confirmed_ = asked_at_.pop();
    defer_error(header.status);
    if ((header.flags & wire::held_up) != 0) channel_.dispatcher().note_contention(channel_.peer());
}

void Origin::on_refusal(Status status, std::uint64_t size) {
    fetches_.refuse(size, status) ? channel_.dispatcher().errors.note_reason(channel_.peer(), {})
                                  : defer_error(status);
}

void Origin::defer_error(Status status) noexcept {
    if (status != Status::ok)
        channel_.dispatcher().errors.defer(channel_.peer(), {status, 0, nullptr});
}

bool Origin::abort(Status status) noexcept {
    batch_.discard();
    lock_flag_ = 0;
    batch_gates_ = false;
    const bool any_deferred = fail_deferred(status);
    return fetches_.fail_all(status) || any_deferred;
}

}  // namespace farside::osc
