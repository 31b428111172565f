// Ending operations: completions, errors, dead peers, and sleep.

#include <algorithm>
#include <array>

#include "btl_ofi/context.hpp"
#include "opal/log.hpp"

namespace farside::btl::ofi {
namespace {

constexpr std::size_t entries_per_read = 64;
constexpr std::chrono::milliseconds watch_interval{100};
/// What is in flight to a peer that has died fails by itself, and this is ample for that.
constexpr std::chrono::seconds recall_grace{1};

}  // namespace

unsigned Context::progress() noexcept {
    if (stopped_) [[unlikely]]
        return report_failures();
    unsigned events = read_queue();
    if (receives_.wants_buffers()) receives_.replenish();
    if (!unconfirmed_.empty()) events += retry_confirmations();
    // Native sockets fail by themselves whatever is in flight to a dead peer.
    if (events == 0 && in_flight_ != 0 && !provider_.native_sockets()) watch_peers();
    if (!unreported_.empty()) events += report_failures();
    if (recall_deadline_) [[unlikely]]
        events += enforce_recall();
    return events;
}

void Context::recall(Endpoint& endpoint) noexcept {
    give_up_on(static_cast<Peer&>(endpoint), failure_of(FI_ECANCELED));
    recall_deadline_ = Clock::now() + recall_grace;
}

/// The library can't cancel a transfer, but closing the endpoint makes it let go of them all.
unsigned Context::enforce_recall() noexcept {
    if (Clock::now() < *recall_deadline_) return 0;
    recall_deadline_.reset();
    const auto is_stuck = [](const Operation* operation) {
        return operation->peer && operation->peer->failure && operation->completion &&
               !operation->fragment;
    };
    if (std::ranges::none_of(every_operation_, is_stuck) || !local_.stop()) return 0;
    stopped_ = true;
    while (unconfirmed_.pop()) continue;
    for (const auto& [address, peer] : peers_) give_up_on(*peer, failure_of(FI_ECANCELED));
    for (Operation* operation : every_operation_) {
        if (operation->peer == nullptr) continue;
        operation->failure = operation->peer->failure;
        operation->steps_left = 1;
        finish_step(*operation);
    }
    return 1 + report_failures();
}

/// Reads once only: on sockets each read is a system call.
unsigned Context::read_queue() noexcept {
    std::array<fi_cq_data_entry, entries_per_read> entries;  // NOLINT(*-member-init): output
    const ssize_t count = fi_cq_read(local_.queue(), entries.data(), entries.size());
    if (count <= 0) return count == -FI_EAVAIL ? read_error() : 0;
    for (const fi_cq_data_entry& entry : std::span(entries).first(count)) {
        const auto* context = static_cast<const RequestContext*>(entry.op_context);
        if (context == nullptr) continue;  // a write with remote data, which we never send
        if (context->buffer != nullptr) {
            receives_.on_received(*context->buffer, entry);
        } else {
            finish_step(*context->operation);
        }
    }
    return static_cast<unsigned>(count);
}

unsigned Context::read_error() noexcept {
    fi_cq_err_entry entry{};
    if (fi_cq_readerr(local_.queue(), &entry, 0) <= 0) return 0;
    const int code = entry.err < 0 ? -entry.err : entry.err;  // some providers forget the sign
    const Failure failure = failure_of(code != 0 ? code : FI_EOTHER);
    entry.err = failure.code;
    explain(Topic::btl, device_->name, ": libfabric reports: ", failure.text, " (provider's code ",
            entry.prov_errno, ")");

    const auto* context = static_cast<const RequestContext*>(entry.op_context);
    if (context == nullptr) return 1;  // about an access by a peer, which hears of it too
    if (context->buffer != nullptr) {
        receives_.on_error(*context->buffer, entry);
        return 1;
    }
    Operation& operation = *context->operation;
    if (operation.peer == nullptr) return 1;  // a broken connection can report a read twice
    if (!operation.failure) operation.failure = failure;
    // Any error breaks the connection, and with it messages that had completed locally.
    give_up_on(*operation.peer, failure);
    finish_step(operation);
    return 1;
}

void Context::finish_step(Operation& operation) noexcept {
    if (operation.peer == nullptr || --operation.steps_left != 0) return;
    Peer& peer = *std::exchange(operation.peer, nullptr);
    --in_flight_;
    --peer.operations;
    peer.monitor.end_wait();
    if (operation.fragment != nullptr) {
        --peer.fragments;
        release(*operation.fragment);
    }
    if (operation.result != nullptr) {
        --atomics_in_flight_;
        if (!operation.failure) *operation.result = operation.scratch.fetched;
    }

    // A callback may post, and take this very operation from the pool.
    Completion* const completion = operation.completion;
    const Failure failure = operation.failure;
    // The library may yet mention one that failed, so that is never used again.
    if (!failure) operations_.put(operation);
    if (completion != nullptr) completion->complete(failure);
}

unsigned Context::retry_confirmations() noexcept {
    Fifo<Operation> waiting;
    while (Operation* put = unconfirmed_.pop()) waiting.push(*put);
    unsigned ended = 0;
    while (Operation* put = waiting.pop()) {
        if (!put->peer->failure) {
            confirm(*put);
            continue;
        }
        if (!put->failure) put->failure = put->peer->failure;
        finish_step(*put);
        ++ended;
    }
    return ended;
}

void Context::watch_peers() noexcept {
    const auto now = Clock::now();
    if (now < next_watch_) return;
    next_watch_ = now + watch_interval;
    for (const auto& [address, peer] : peers_) {
        if (peer->operations == 0 || peer->failure) continue;
        if (const int error = peer->monitor.check(now)) give_up_on(*peer, failure_of(error));
    }
}

void Context::give_up_on(Peer& peer, const Failure& failure) noexcept {
    if (peer.failure) return;
    peer.failure = failure;
    unreported_.push(peer);
}

unsigned Context::report_failures() noexcept {
    // The library never ends what waits for a dead peer's software to answer: ofi_rxm's atomics,
    // and everything on shm. Nor will it touch the caller's memory for them, so we can.
    const bool all_stranded = provider_.kind == Provider::Kind::shared_memory;
    unsigned reported = 0;
    while (Peer* peer = unreported_.pop()) {
        // NOLINTNEXTLINE(modernize-loop-convert): callbacks may add to the vector
        for (std::size_t i = 0; i < every_operation_.size(); ++i) {
            Operation& operation = *every_operation_[i];
            if (operation.peer != peer || (!all_stranded && operation.result == nullptr)) continue;
            operation.failure = peer->failure;
            finish_step(operation);
        }
        receiver_.on_failure(*peer, peer->failure);
        ++reported;
    }
    return reported;
}

Sleep Context::prepare_to_sleep() noexcept {
    if (!unreported_.empty()) return Sleep::not_now;
    if (stopped_) return Sleep::until_woken;
    const Sleep sleep = local_.prepare_to_sleep();
    if (sleep == Sleep::not_now) return sleep;
    // The library signals neither the end of a handshake nor the death of a peer.
    const bool unsignalled = std::exchange(library_refused_, false) || atomics_in_flight_ != 0 ||
                             !unconfirmed_.empty() || receives_.wants_buffers() || recall_deadline_;
    return unsignalled ? Sleep::briefly : sleep;
}

}  // namespace farside::btl::ofi
