#include "osc_rdma/peer/peer_traffic.hpp"

#include "osc_rdma/sync/global_lock.hpp"

namespace farside::osc {

using wire::Subject;

bool PeerTraffic::prefers_rdma(Direction direction, std::size_t size, bool is_active) const {
    const Situation situation = !origin.gate_open() ? Situation::behind_messages
                                : is_active         ? Situation::active
                                : completes_locally ? Situation::flushing_locally
                                                    : Situation::passive;
    // After a first transfer, the wait for it has to be paid anyway.
    const std::size_t by_message = rdma.recent() == 0 ? origin.recent_cost() : SIZE_MAX / 2;
    return channel.link().protocols.prefers_rdma(direction, situation, size, by_message);
}

/// `is_plain`: it may be timed.
bool PeerTraffic::choose_rdma(const Operation& operation, bool is_plain, bool is_active) {
    const Direction direction = operation.direction();
    if (is_plain && is_idle()) {
        end_trial();
        trial_ = channel.link().protocols.begin_trial(direction, operation.size);
        if (trial_) trial_->start = std::chrono::steady_clock::now();
    }
    if (!is_plain || !trial_ || !trial_->covers(direction, operation.size))
        return prefers_rdma(direction, operation.size, is_active);
    trial_->bytes += operation.size;
    return trial_->by_rdma;
}

void PeerTraffic::end_trial() noexcept {
    if (const auto trial = std::exchange(trial_, std::nullopt))
        channel.link().protocols.end_trial(*trial, std::chrono::steady_clock::now() - trial->start);
}

Path PeerTraffic::issue(const Operation& operation, std::optional<int> notify, Request* request,
                        bool is_active) {
    if ((operation.placement.device() || memory_.has_device_memory()) && try_ipc(operation))
        [[unlikely]] {
        if (notify) origin.notify(*notify);
        return Path::rdma;
    }
    // A plain get is as good as an atomic read, if the peer's locks show that no accumulate ran.
    const bool is_snapshot = AccumulateLock::allows_snapshots && operation.op == Op::no_op &&
                             peer_.control && channel.link().transport.is_shared_memory() &&
                             operation.action == wire::Action::get_accumulate && !notify &&
                             operation.dense && !origin.dirty();
    const bool by_rdma = operation.placement.is_host && (is_snapshot || !operation.accumulates()) &&
                         choose_rdma(operation, operation.dense && !notify, is_active) &&
                         try_rdma(operation, notify, request);
    if (!by_rdma) origin.issue(operation, notify, request);
    if (operation.size > Origin::longest_in_call) channel.engine().hand_over();
    return by_rdma ? Path::rdma : Path::message;
}

bool PeerTraffic::try_rdma(const Operation& operation, std::optional<int> notify,
                           Request* request) {
    if (operation.accumulates()) {
        const AccumulateLocks locks = peer_.locks();
        const AccumulateLocks::Set set = locks.over({operation.offset, operation.size});
        const std::optional<std::uint32_t> version = locks.version(set);
        return version && try_transfer_and_wait(operation) && locks.version(set) == version;
    }
    if (!notify) return rdma.try_transfer(operation, request);
    // The target can't see RDMA, so a message follows it. That is worth it only for much data.
    if (operation.size <= channel.body_size() || !try_transfer_and_wait(operation)) return false;
    origin.notify(*notify);
    return true;
}

bool PeerTraffic::try_transfer_and_wait(const Operation& operation) {
    if (!rdma.try_transfer(operation, nullptr)) return false;
    rdma.wait_for_all();
    dispatcher_.errors.raise_deferred(peer_.rank);
    return true;
}

[[gnu::noinline]] void PeerTraffic::follow_synchronisation(Rdma::Mark transfers) noexcept {
    if (is_idle()) end_trial();
    if (rdma.reached(transfers)) return;
    earlier_transfers_ = std::max(earlier_transfers_, transfers);
    peer_.appendable = nullptr;
}

void PeerTraffic::await_earlier_transfers() {
    if (peer_.appendable) return;
    channel.wait_until([&] { return rdma.reached(earlier_transfers_); });
    peer_.appendable = this;
}

void PeerTraffic::receive(ByteView message) {
    ByteView body = message;
    const wire::Header header = wire::decode_header(body);
    heard_ = true;
    if (header.subject == Subject::ping) return answer_ping();
    if (dispatcher_.errors.failed()) return;
    if (header.subject == Subject::absence) {
        // The first may merely have overtaken the last message of MPI_Win_free.
        if (++absences_ < Engine::ticks_per_timeout) return;
        fail(Status::peer_failed, channel.describe_peer(),
             " has already freed it. Do all ranks call MPI_Win_fence equally often?");
    }

    if (header.subject == Subject::requests) {
        requests_.accept(header.sequence, message, [this](ByteView next) { return serve(next); });
        if (requests_.stalled()) channel.engine().schedule(*this);
    } else if (header.subject != Subject::pong) {
        answers_.accept(header.sequence, message,
                        [this](ByteView next) { return take_answer(next); });
    } else if (header.status != Status::ok) {
        fail(header.status, "it has failed at ", channel.describe_peer(), ": ",
             describe(header.status), ".");
    }
}

void PeerTraffic::answer_ping() try {
    channel.tell({.subject = Subject::pong, .status = dispatcher_.errors.failure()});
} catch (const Error&) {
    return;  // whoever needs the answer will ask again
}

bool PeerTraffic::serve(ByteView message) {
    const auto header = wire::take<wire::Header>(message);
    return server_.serve(header, message);
}

bool PeerTraffic::run_deferred() noexcept {
    try {
        if (!dispatcher_.errors.failed())
            requests_.resume([this](ByteView next) { return serve(next); });
    } catch (...) {
        dispatcher_.fail_window();
    }
    return dispatcher_.errors.failed() || !requests_.stalled();
}

bool PeerTraffic::take_answer(ByteView message) {
    const auto header = wire::take<wire::Header>(message);
    switch (header.subject) {
        case Subject::reply: origin.on_reply(header, message); break;
        case Subject::refusal:
            origin.on_refusal(header.status, wire::take<std::uint64_t>(message));
            break;
        case Subject::refusal_reason:
            dispatcher_.errors.note_reason(
                peer_.rank, {reinterpret_cast<const char*>(message.data()), message.size()});
            break;
        case Subject::post: peer_.post_parity = !peer_.post_parity; break;
        case Subject::mode_switch:
            if (dispatcher_.global_lock)
                dispatcher_.global_lock->on_message(channel.peer(), message);
            break;
        case Subject::notify_query:
            channel.tell({.subject = Subject::notify_count},
                         bytes_of(memory_.control().notify_count));
            break;
        case Subject::notify_count:
            notify_count_ = wire::take<int>(message);
            if (notify_answers_++ == notify_queries_ || notify_count_ < 0) wire::malformed("count");
            break;
        case Subject::part:
        case Subject::note:
        case Subject::receipt: notes.on_message(header, message); break;
        default: keys.on_message(header, message);
    }
    return true;
}

int PeerTraffic::ask_notify_count() {
    channel.tell({.subject = Subject::notify_query});
    const std::uint64_t query = ++notify_queries_;
    channel.wait_until([&] { return notify_answers_ >= query; });
    return notify_count_;
}

void PeerTraffic::ring_if_owed() {
    if (origin.awaits_reply() || rdma.busy()) btl::Port::ring(channel.link().peer);
}

void PeerTraffic::ping() {
    channel.tell({.subject = Subject::ping},
                 bytes_of(wire::Ping{static_cast<std::uint32_t>(peer_.rank)}));
}

void PeerTraffic::tick(bool lock_contended) {
    const bool awaited = std::exchange(watched_, false) || origin.awaits_reply() ||
                         (lock_contended && server_.holds_lock());
    const bool needed = rdma.busy() || (awaited && !dispatcher_.errors.failed());
    // Only an answer ends a silence: on a crowded machine, a waiter may not run in every tick.
    if (std::exchange(heard_, false)) silent_ticks_ = 0;
    Process& process = channel.link().process;
    if (!needed || process.failed) return;
    const std::chrono::seconds timeout = channel.engine().settings().peer_timeout;
    if (silent_ticks_++ < Engine::ticks_per_timeout || !process.identity.always_answers ||
        btl::Port::is_alive(channel.link().peer, timeout))
        return ping();
    channel.engine().give_up_on(
        process, Status::peer_failed,
        concat("it has answered nothing for ", timeout.count(),
               " s (osc_farside_peer_timeout), so it has died or the network is down"));
}

bool PeerTraffic::abort(Status status) noexcept {
    const bool fetches_failed = origin.abort(status);
    const bool transfers_failed = rdma.abort();
    try {
        if (!channel.link().process.failed)
            channel.tell({.subject = Subject::pong, .status = status});
    } catch (const std::exception&) {
        // The peer will hear of it when it asks, or time out.
    }
    return fetches_failed || transfers_failed;
}

}  // namespace farside::osc
