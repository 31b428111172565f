#include "osc_rdma/conversation.hpp"

#include "osc_rdma/sync/global_lock.hpp"

namespace farside::osc {

using wire::Subject;

[[gnu::noinline]] bool Conversation::consider_rdma(wire::Action action, std::size_t size) {
    /// After this many transfers without a synchronisation, small ones are better coalesced.
    constexpr std::size_t burst = 4;
    constexpr std::size_t cheaper_than_a_trip = 256U << 10U;
    const btl::Capabilities& transport = channel.link().capabilities();
    const bool allowed = channel.engine().settings().rdma;
    rdma_from_ = allowed ? std::max<std::size_t>(transport.rdma_threshold, 1) : SIZE_MAX;
    // Within a node a transfer is a system call, and never cheaper than a small message.
    lone_rdma_ = allowed && !transport.node_local &&
                 std::max(transport.put, transport.get) == btl::Rdma::hardware;

    // A timing waits for the target, which only a progress thread makes sure to answer.
    may_time_ =
        allowed && transport.threshold_varies && channel.link().process().identity.always_answers;

    const btl::Rdma offer = action == wire::Action::put ? transport.put : transport.get;
    if (offer == btl::Rdma::none || size == 0) return false;
    // A lock, a fence or a local flush must wait for a transfer, whereas messages go with it. In
    // software, that round trip costs more than copying the first data of an epoch does.
    const bool saves_a_trip =
        !origin.gate_open() || (completes_locally && action == wire::Action::put);
    if (offer == btl::Rdma::software && !transport.node_local && saves_a_trip &&
        rdma.recent_transfers() == 0 && origin.recent_cost() + size <= cheaper_than_a_trip)
        return false;
    return size >= rdma_from_ ||
           (lone_rdma_ && offer == btl::Rdma::hardware && origin.gate_open() &&
            !origin.has_batch() && rdma.recent_transfers() < burst);
}

Path Conversation::issue(const Operation& operation, std::optional<int> notify, Request* request,
                         std::optional<AccumulateLocks> peers_locks) {
    using Clock = std::chrono::steady_clock;
    const bool is_snapshot = operation.action == wire::Action::get_accumulate &&
                             operation.op == Op::no_op && peers_locks && !notify &&
                             operation.dense && !origin.dirty();
    const bool is_put = operation.action == wire::Action::put;
    Crossover::Choice choice{false, false};
    if (is_snapshot || !operation.accumulates()) {
        choice.rdma = prefers_rdma(is_put ? wire::Action::put : wire::Action::get, operation.size);
        if (may_time_ && operation.dense && !notify && Crossover::covers(operation.size)) {
            if (!crossover_) crossover_ = std::make_unique<Crossover>();
            const bool in_burst = origin.dirty() || rdma.recent_transfers() != 0;
            choice = crossover_->choose(is_put, operation.size, in_burst, choice.rdma);
        }
    }

    if (choice.timed) await_messages();
    const Clock::time_point start = choice.timed ? Clock::now() : Clock::time_point();
    const bool by_rdma = choice.rdma && try_rdma(operation, notify, request, peers_locks);
    if (!by_rdma) origin.issue(operation, notify, request);
    if (choice.timed) {
        await_messages();
        crossover_->record(is_put, operation.size, choice.rdma, Clock::now() - start);
    }
    if (operation.size > Origin::longest_in_call) channel.engine().hand_over();
    return by_rdma ? Path::rdma : Path::message;
}

void Conversation::await_messages() {
    const Origin::Mark mark = origin.mark_remote_completion();
    channel.wait_until([&] { return origin.reached(mark); });
}

bool Conversation::try_rdma(const Operation& operation, std::optional<int> notify, Request* request,
                            std::optional<AccumulateLocks> peers_locks) {
    if (peers_locks && operation.accumulates()) {
        // A plain get is as good as an atomic read, if no accumulate ran meanwhile.
        const AccumulateLocks::Set set = peers_locks->over({operation.offset, operation.size});
        const std::optional<std::uint32_t> version = peers_locks->version(set);
        return version && try_transfer_and_wait(operation) && peers_locks->version(set) == version;
    }
    if (!notify) return rdma.try_transfer(operation, request);
    // The target can't see RDMA, so a message follows it. That is worth it only for much data.
    if (operation.size <= channel.body_size() || !try_transfer_and_wait(operation)) return false;
    origin.notify(*notify);
    return true;
}

bool Conversation::try_transfer_and_wait(const Operation& operation) {
    if (!rdma.try_transfer(operation, nullptr)) return false;
    rdma.wait_for_all();
    if (rdma.failure) raise_first_error();
    return true;
}

void Conversation::receive(ByteView message) {
    ByteView body = message;
    const wire::Header header = wire::decode_header(body);
    heard_ = true;
    if (header.subject == Subject::ping) return answer_ping();
    if (board_.failed()) return;
    if (header.subject == Subject::absence) {
        // The first may merely have overtaken the last message of MPI_Win_free.
        if (++absences_ < Engine::ticks_per_timeout) return;
        fail(Status::peer_failed, channel.link().process().describe(),
             " has already freed it. Do all ranks call MPI_Win_fence equally often?");
    }

    if (header.subject == Subject::requests) {
        requests_.accept(header.sequence, message, [this](ByteView next) { return serve(next); });
        if (requests_.stalled()) channel.engine().schedule(*this);
    } else if (header.subject != Subject::pong) {
        answers_.accept(header.sequence, message,
                        [this](ByteView next) { return take_answer(next); });
    } else if (header.status != Status::ok) {
        fail(header.status, "it has failed at ", channel.link().process().describe(), ": ",
             describe(header.status), ".");
    }
}

void Conversation::answer_ping() try {
    channel.tell({.subject = Subject::pong, .status = board_.failure()});
} catch (const Error&) {
    return;  // whoever needs the answer will ask again
}

bool Conversation::serve(ByteView message) {
    const auto header = wire::take<wire::Header>(message);
    return server_.serve(header, message);
}

bool Conversation::attend() noexcept {
    try {
        if (!board_.failed()) requests_.resume([this](ByteView next) { return serve(next); });
    } catch (...) {
        board_.break_down();
    }
    return board_.failed() || !requests_.stalled();
}

bool Conversation::take_answer(ByteView message) {
    const auto header = wire::take<wire::Header>(message);
    switch (header.subject) {
        case Subject::reply: origin.on_reply(header, message); break;
        case Subject::refusal:
            origin.on_refusal(header.status, wire::take<std::uint64_t>(message));
            break;
        case Subject::post: own_control_.flip_post(channel.peer()); break;
        case Subject::mode_switch:
            if (board_.global_lock) board_.global_lock->on_message(channel.peer(), message);
            break;
        case Subject::notify_query:
            channel.tell({.subject = Subject::notify_count}, bytes_of(own_control_.notify_count));
            break;
        case Subject::notify_count:
            notify_count_ = wire::take<int>(message);
            if (notify_answers_++ == notify_queries_ || notify_count_ < 0) wire::malformed("count");
            break;
        case Subject::part:
        case Subject::note:
        case Subject::receipt: notes.on_message(header, message); break;
        default: leases.on_message(header.subject, message);
    }
    return true;
}

int Conversation::ask_notify_count() {
    channel.tell({.subject = Subject::notify_query});
    const std::uint64_t query = ++notify_queries_;
    channel.wait_until([&] { return notify_answers_ >= query; });
    return notify_count_;
}

[[gnu::noinline, gnu::cold]] void Conversation::raise_first_error() {
    const Status refusal = std::exchange(origin.error, Status::ok);
    const btl::Failure failure = std::exchange(rdma.failure, {});
    if (failure) {
        fail(failure.status, "a transfer to or from ", channel.link().process().describe(),
             " failed: ", failure.text);
    }
    fail(refusal, "rank ", channel.peer(), " refused an earlier operation: ",
         refusal == Status::out_of_range ? "it reaches memory that isn't attached to the window"
                                         : describe(refusal),
         ".");
}

void Conversation::ping() {
    const wire::Ping body{board_.name(), static_cast<std::uint32_t>(channel.peer())};
    channel.tell({.subject = Subject::ping}, bytes_of(body));
}

void Conversation::tick(bool lock_contended) {
    const bool awaited = std::exchange(watched_, false) || origin.awaits_reply() ||
                         (lock_contended && server_.holds_lock());
    const bool needed = rdma.busy() || (awaited && !board_.failed());
    // Only an answer ends a silence: on a crowded machine, a waiter may not run in every tick.
    if (std::exchange(heard_, false)) silent_ticks_ = 0;
    Process& process = channel.link().process();
    if (!needed || process.failed) return;
    const std::chrono::seconds timeout = channel.engine().settings().peer_timeout;
    if (silent_ticks_++ < Engine::ticks_per_timeout || !process.identity.always_answers ||
        btl::Port::is_alive(channel.link().peer(), timeout))
        return ping();
    channel.engine().give_up_on(
        process, Status::peer_failed,
        concat("it has answered nothing for ", timeout.count(),
               " s (osc_farside_peer_timeout), so it has died or the network is down"));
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
