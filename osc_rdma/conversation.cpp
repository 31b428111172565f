#include "osc_rdma/conversation.hpp"

namespace farside::osc {

using wire::Subject;

/// The target can't see RDMA, so a message follows it. That is worth it only for a large transfer.
bool Conversation::transfer_and_notify(const Operation& operation, int index) {
    if (operation.size <= channel.body_size() || !rdma.try_transfer(operation, nullptr))
        return false;
    rdma.wait_for_all();
    if (rdma.failure) raise_first_error();
    origin.notify(index);
    return true;
}

/// A large atomic read of a neighbour's memory is quickest as a plain get, which is as good if no
/// accumulate ran meanwhile. Returns false if one did, and the result is to be fetched again.
bool Conversation::try_snapshot(const Operation& operation) {
    const ControlBlock* control = window_.members[operation.rank].control;
    if (!optimistic_reads || !control || !operation.dense || origin.dirty() ||
        window_.fast_path.nic_atomics)
        return false;
    const std::uint32_t version = control->accumulate_lock.version();
    if (!rdma.try_transfer(operation, nullptr)) return false;
    rdma.wait_for_all();
    if (rdma.failure) raise_first_error();
    return control->accumulate_lock.unchanged_since(version);
}

void Conversation::receive(ByteView message) {
    ByteView body = message;
    const wire::Header header = wire::decode_header(body);
    heard_ = true;
    if (header.subject == Subject::ping) {
        return channel.tell({.subject = Subject::pong, .status = window_.failure()});
    }
    if (window_.failed()) return;

    if (header.subject == Subject::requests) {
        requests_.accept(header.sequence, message, [this](ByteView next) { return serve(next); });
        if (requests_.stalled()) window_.engine.schedule(*this);
    } else if (header.subject != Subject::pong) {
        answers_.accept(header.sequence, message,
                        [this](ByteView next) { return take_answer(next); });
    } else if (header.status != Status::ok) {
        fail(header.status, "it has failed at ", channel.link().process().describe(), ": ",
             describe(header.status), ".");
    }
}

bool Conversation::serve(ByteView message) {
    const auto header = wire::take<wire::Header>(message);
    return server_.serve(header, message);
}

bool Conversation::attend() noexcept {
    try {
        if (!window_.failed()) requests_.resume([this](ByteView next) { return serve(next); });
    } catch (...) {
        window_.break_down_on_exception();
    }
    return window_.failed() || !requests_.stalled();
}

bool Conversation::take_answer(ByteView message) {
    const auto header = wire::take<wire::Header>(message);
    switch (header.subject) {
        case Subject::reply: origin.on_reply(header, message); break;
        case Subject::refusal:
            origin.on_refusal(header.status, wire::take<std::uint64_t>(message));
            break;
        case Subject::post: window_.control().flip_post(channel.peer()); break;
        case Subject::notify_query:
            channel.tell({.subject = Subject::notify_count},
                         bytes_of(window_.control().notify_count));
            break;
        case Subject::notify_count:
            notify_count_ = wire::take<int>(message);
            if (notify_answers_++ == notify_queries_ || notify_count_ < 0) wire::malformed("count");
            break;
        default: leases.on_message(header.subject, message);
    }
    return true;
}

int Conversation::ask_notify_count() {
    channel.tell({.subject = Subject::notify_query});
    const std::uint64_t query = ++notify_queries_;
    window_.wait_for(channel.peer(), [&] { return notify_answers_ >= query; });
    return notify_count_;
}

[[gnu::noinline, gnu::cold]] void Conversation::raise_first_error() {
    const Status refusal = std::exchange(origin.error, Status::ok);
    const btl::Failure failure = std::exchange(rdma.failure, {});
    if (failure) {
        window_.refuse(failure.status, "a transfer to or from ",
                       channel.link().process().describe(), " failed: ", failure.text);
    }
    window_.refuse(refusal, "rank ", channel.peer(), " refused an earlier operation: ",
                   refusal == Status::out_of_range
                       ? "it reaches memory that isn't attached to the window"
                       : describe(refusal),
                   ".");
}

void Conversation::tick(bool lock_contended) {
    const bool awaited = std::exchange(watched_, false) || origin.awaits_reply() ||
                         (lock_contended && server_.holds_lock());
    const bool needed = rdma.busy() || (awaited && !window_.failed());
    if (std::exchange(heard_, false) || !needed) silent_ticks_ = 0;
    Process& process = channel.link().process();
    if (!needed || process.failed) return;
    if (silent_ticks_ < Engine::ticks_per_timeout) {
        ++silent_ticks_;
        channel.tell({.subject = Subject::ping});
    } else if (process.identity.always_answers) {
        window_.engine.give_up_on(
            process, Status::peer_failed,
            concat("it has answered nothing for ", window_.engine.settings().peer_timeout.count(),
                   " s, so it has died or the network is down. If it was only stopped, raise "
                   "osc_farside_peer_timeout"));
    }
}

bool Conversation::break_off(Status status) noexcept {
    const bool fetches_failed = origin.break_off(status);
    const bool transfers_failed = rdma.break_off();
    try {
        if (!channel.link().process().failed)
            channel.tell({.subject = Subject::pong, .status = status});
    } catch (const std::exception&) {
        // The peer will hear of it when it asks, or time out.
    }
    return fetches_failed || transfers_failed;
}

}  // namespace farside::osc
