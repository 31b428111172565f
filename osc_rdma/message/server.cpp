#include "osc_rdma/message/server.hpp"

#include "osc_rdma/device/staged_target.hpp"

namespace farside::osc {

using wire::Action;

[[gnu::flatten]] bool Server::serve(const wire::Header& header, ByteView body) {
    if ((header.flags & (wire::lock_shared | wire::lock_exclusive)) != 0 &&
        !acquire_lock(header.flags)) {
        return false;
    }
    if (memory_.has_device_memory()) [[unlikely]] {
        execute_staged(header, body);
    } else {
        AccumulateGuard guard(memory_.locks(), memory_);
        while (!body.empty()) {
            if (wire::starts_strided(body)) [[unlikely]] {
                body = execute_strided(body, guard);
            } else {
                wire::Decoded record = wire::decode_record(body);
                do {
                    execute(record, guard);
                } while (wire::decode_repeat(body, record));
            }
        }
    }
    synchronise(header);
    return true;
}

bool Server::acquire_lock(std::uint8_t flags) {
    if (held_) wire::malformed("a second lock");
    const LockKind kind =
        (flags & wire::lock_exclusive) != 0 ? LockKind::exclusive : LockKind::shared;
    if (!claim_) claim_.emplace(memory_.control().lock, kind);
    if (!claim_->granted()) {
        held_up_ = true;
        return false;
    }
    held_ = claim_->grant();
    claim_.reset();
    return true;
}

/// Kept apart, so that the loop over a burst's one-block records runs in registers. Returns the
/// rest of the body.
[[gnu::noinline, gnu::flatten]] ByteView Server::execute_strided(ByteView body,
                                                                 AccumulateGuard& guard) {
    execute(wire::decode_record(body), guard);
    return body;
}

/// Writes to a device go on while the next message comes, unless something will show them done.
[[gnu::noinline]] void Server::execute_staged(const wire::Header& header, ByteView body) {
    Staging& staging = channel_.engine().staging();
    StagedTarget target(staging, memory_.base(), &memory_.regions());
    AccumulateGuard guard(memory_.locks(), memory_);
    Bytes old;
    while (!body.empty()) {
        wire::Decoded record = wire::decode_record(body);
        do {
            if (record.action == Action::notify) {
                guard.drop();
                staging.finish();
            }
            if (record.action >= Action::probe || (record.continues && refusing_) ||
                !memory_.regions().cover(record.run)) {
                execute(record, guard);  // which touches no memory for these
                continue;
            }
            refusing_ = false;
            old.resize(wire::fetches(record.action) ? record.run.bytes() : 0);
            target.apply(record, old.empty() ? nullptr : old.data(), guard);
            reply_in_pieces(old, record.unit, guard);
        } while (wire::decode_repeat(body, record));
    }
    guard.drop();
    header.flags != 0 ? staging.finish() : channel_.engine().follow_staging();
}

inline void Server::execute(const wire::Decoded& record, AccumulateGuard& guard) {
    if (!record.continues) refusing_ = false;
    if (record.action == Action::notify) {
        if (!refusing_) notify(record.run.offset);
        return;
    }
    refusing_ = refusing_ || !memory_.regions().cover(record.run);
    if (refusing_) [[unlikely]]
        return refuse(record, guard);

    switch (record.action) {
        case Action::put: return write_run(memory_.base(), record.run, record.data);
        case Action::accumulate:
            guard.take(record.run);
            return reduce_run(*record.reducer, memory_.base(), record.run, record.data);
        case Action::probe: return;
        default: return fetch(record, guard);
    }
}

void Server::fetch(const wire::Decoded& record, AccumulateGuard& guard) {
    const std::size_t size = record.run.bytes();
    // The origin cuts runs to fit its own messages, which the parameters may have made larger.
    if (size > channel_.body_size()) [[unlikely]]
        return fetch_in_pieces(record, guard);
    fetch_to(reserve_reply(size, guard), record, guard);
}

void Server::fetch_to(std::byte* old, const wire::Decoded& record, AccumulateGuard& guard) {
    const Run& run = record.run;
    const std::size_t size = run.bytes();
    if (record.action != Action::get) guard.take(run);
    if (record.action == Action::compare_and_swap) {
        swap_if_equal(displaced(memory_.base(), run.offset), record.data, record.data + size, old,
                      size);
    } else {
        read_run(old, memory_.base(), run);
        if (record.reducer) reduce_run(*record.reducer, memory_.base(), run, record.data);
    }
}

[[gnu::noinline]] void Server::fetch_in_pieces(wire::Decoded record, AccumulateGuard& guard) {
    Bytes whole(record.run.bytes());
    fetch_to(whole.data(), record, guard);
    reply_in_pieces(whole, record.unit, guard);
}

void Server::reply_in_pieces(ByteView data, std::size_t unit, AccumulateGuard& guard) {
    for (ByteView rest = data; !rest.empty();) {
        const std::size_t piece = std::min(rest.size(), channel_.body_size() / unit * unit);
        std::memcpy(reserve_reply(piece, guard), rest.data(), piece);
        rest = rest.subspan(piece);
    }
}

[[gnu::noinline, gnu::cold]] void Server::refuse(wire::Decoded record, AccumulateGuard& guard) {
    if (reasons_left_ != 0 && !has_given_reason_) {
        --reasons_left_;
        has_given_reason_ = true;
        guard.drop();
        const std::string reason = memory_.regions().explain_gap(record.run).substr(0, 1000);
        channel_.tell({.subject = wire::Subject::refusal_reason}, std::as_bytes(std::span(reason)));
    }
    if (record.action == Action::probe) return;
    if (!wire::fetches(record.action)) {
        error_ = Status::out_of_range;
        return;
    }
    guard.drop();
    if (reply_.is_open()) send_reply(0);
    channel_.tell({.subject = wire::Subject::refusal, .status = Status::out_of_range},
                  bytes_of(record.run.bytes()));
}

void Server::notify(std::int64_t index) noexcept {
    if (static_cast<std::uint64_t>(index) < memory_.counters().size()) {
        memory_.counters()[index].fetch_add(1);
    } else {
        error_ = Status::bad_argument;
    }
}

void Server::synchronise(const wire::Header& header) {
    ControlBlock& control = memory_.control();
    if ((header.flags & wire::unlock) != 0) {
        if (!held_) wire::malformed("an unlock without a lock");
        control.lock.release(*held_);
        held_.reset();
    }
    if ((header.flags & wire::complete) != 0) control.completes.fetch_add(1);
    if ((header.flags & wire::barrier) != 0) {
        if (header.round >= control.barrier.size()) wire::malformed("round");
        control.barrier[header.round].fetch_add(1);
    }
    if ((header.flags & wire::confirm) != 0 || reply_.is_open())
        send_reply(header.flags & wire::confirm);
}

std::byte* Server::reserve_reply(std::size_t size, AccumulateGuard& guard) {
    if (reply_.room() < size) {
        guard.drop();  // a transport may make system calls
        if (!reply_.is_open()) {
            channel_.open(reply_, size);
        } else if (!reply_.widen(size, channel_.body_size())) {
            send_reply(0);
            channel_.open(reply_, channel_.body_size());
        }
    }
    return reply_.claim(size);
}

[[gnu::noinline]] void Server::send_reply(std::uint8_t flags) {
    if (!reply_.is_open()) channel_.open(reply_, 0);
    const Status status = flags != 0 ? std::exchange(error_, Status::ok) : Status::ok;
    if (flags != 0) has_given_reason_ = false;
    if (flags != 0 && std::exchange(held_up_, false)) flags |= wire::held_up;
    channel_.send(reply_, {.subject = wire::Subject::reply, .flags = flags, .status = status});
}

}  // namespace farside::osc
