// Ending operations: completions, errors, failed peers, and sleep.

#include <algorithm>
#include <array>

#include "btl_ofi/context.hpp"
#include "opal/log.hpp"

namespace farside::btl::ofi {
namespace {

constexpr std::size_t entries_per_read = 64;
/// What is in flight to a peer that has died fails by itself, and this is ample for that.
constexpr std::chrono::seconds recall_grace{1};

// Without a descriptor from the provider, a sleeper looks in every millisecond until it has been
// idle for a while, and then seldom. A peer that waits for it rings its bell.
constexpr std::chrono::milliseconds idle_after{250};
constexpr std::chrono::milliseconds idle_poll_interval{32};
/// cxi's manual says that its descriptor can miss an event, and efa's doesn't signal its retries.
constexpr std::chrono::milliseconds missed_signal_interval{250};

}  // namespace

unsigned Context::progress() noexcept {
    if (closed_) [[unlikely]]
        return report_failures();
    if (batching_ || !deferred_.empty()) end_batch();
    unsigned events = read_queue();
    if (receives_.wants_buffers()) receives_.replenish();
    // Native sockets fail by themselves whatever is in flight to a dead peer.
    if (events == 0 && in_flight_ != 0 && !provider_.native_sockets()) watch_peers();
    if (!abandoned_.empty() || !unreported_.empty()) events += report_failures();
    if (recall_deadline_) [[unlikely]]
        events += enforce_recall();
    oob_.count_poll();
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
        return operation->peer && operation->peer->failure && operation->is_remote_access();
    };
    if (std::ranges::none_of(every_operation_, is_stuck) || !local_.close()) return 0;
    closed_ = true;
    held_ = nullptr;
    while (deferred_.pop() || abandoned_.pop()) continue;
    for (const auto& [address, peer] : peers_) give_up_on(*peer, failure_of(FI_ECANCELED));
    for (Operation* operation : every_operation_) {
        if (operation->peer) finish(*operation, operation->awaited, operation->peer->failure);
    }
    return 1 + report_failures();
}

/// Reads once only: on sockets each read is a system call.
unsigned Context::read_queue() noexcept {
    std::array<fi_cq_data_entry, entries_per_read> entries;  // NOLINT(*-member-init): output
    const ssize_t count = fi_cq_read(local_.queue(), entries.data(), entries.size());
    if (count <= 0) return count == -FI_EAVAIL ? read_error() : 0;
    active_ = true;
    for (const fi_cq_data_entry& entry : std::span(entries).first(count)) {
        const auto* context = static_cast<const RequestContext*>(entry.op_context);
        if (context == nullptr) continue;  // a write with remote data, which we never send
        if (context->buffer == nullptr) {
            on_finished(*context, {});
            continue;
        }
        if (!silent_peers_.empty()) [[unlikely]]
            heard_from_sender_of(receives_.message_in(*context->buffer, entry));
        receives_.on_received(*context->buffer, entry);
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
    // Any error breaks the connection, and with it messages that had completed locally.
    if (Peer* peer = context->operation->peer) give_up_on(*peer, failure);
    on_finished(*context, failure);
    return 1;
}

void Context::on_finished(const RequestContext& context, const Failure& failure) noexcept {
    Operation& operation = *context.operation;
    const bool is_own = &context == &operation.context;
    // A broken connection can report a read twice.
    if ((operation.awaited & (is_own ? Operation::own_entry : Operation::confirmation)) == 0)
        return;
    if (is_own) return finish(operation, Operation::own_entry, failure);
    --operation.peer->confirming_reads;
    finish_confirmed(operation, failure);
}

void Context::finish_confirmed(Operation& first_put, const Failure& failure) noexcept {
    for (Operation* put = &first_put; put != nullptr;)
        finish(*std::exchange(put, put->next_confirmed), Operation::confirmation, failure);
}

void Context::finish(Operation& operation, unsigned steps, const Failure& outcome) noexcept {
    if (outcome && !operation.failure) operation.failure = outcome;
    operation.awaited &= ~steps;
    if (operation.awaited != 0) {
        if (steps == Operation::own_entry) operation.completion->complete_locally();
        return;
    }

    Peer& peer = *std::exchange(operation.peer, nullptr);
    --in_flight_;
    --peer.operations;
    if (operation.type != Operation::Type::keepalive) peer.monitor.end_wait();
    if (peer.stop_detector && operation.is_remote_access()) [[unlikely]]
        heard_from(peer);
    if (operation.fragment != nullptr) {
        --peer.fragments;
        release(*operation.fragment);
    }
    if (operation.is_atomic()) {
        --atomics_in_flight_;
        --peer.atomics;
        if (!operation.failure) *operation.result = operation.scratch.fetched;
    }

    // A callback may post, and take this very operation from the pool.
    Completion* const completion = operation.completion;
    const Failure failure = operation.failure;
    // The library may yet mention one that failed, so that is never used again.
    if (!failure) operations_.put(operation);
    if (completion != nullptr) completion->complete(failure);
}

void Context::give_up_on(Peer& peer, const Failure& failure) noexcept {
    if (peer.failure) return;
    peer.failure = failure;
    heard_from(peer);
    unreported_.push(peer);
}

unsigned Context::report_failures() noexcept {
    unsigned reported = 0;
    for (; Operation* operation = abandoned_.pop(); ++reported) {
        const Failure failure = operation->peer->failure;
        if (provider_.confirms_by_read()) {
            finish_confirmed(*operation, failure);
        } else {
            finish(*operation, operation->awaited, failure);
        }
    }
    for (; Peer* peer = unreported_.pop(); ++reported) {
        finish_stranded(*peer);
        receiver_.on_failure(*peer, peer->failure);
    }
    return reported;
}

/// The library never ends what waits for a dead peer's software to answer: emulated atomics, and
/// everything on shm. Nor will it touch the caller's memory for them, so we can.
void Context::finish_stranded(Peer& peer) noexcept {
    const bool everything = provider_.kind == Provider::Kind::shared_memory;
    const bool atomics = device_->capabilities.atomics == Rdma::software;
    // NOLINTNEXTLINE(modernize-loop-convert): callbacks may add to the vector
    for (std::size_t i = 0; i < every_operation_.size(); ++i) {
        Operation& operation = *every_operation_[i];
        const bool is_stranded = everything || (atomics && operation.is_atomic()) ||
                                 operation.type == Operation::Type::keepalive;
        if (operation.peer == &peer && is_stranded)
            finish(operation, operation.awaited, peer.failure);
    }
}

Sleep Context::prepare_to_sleep() noexcept {
    if (!closed_) end_batch();
    if (!unreported_.empty() || !abandoned_.empty()) return Sleep::not_now;
    if (closed_) {
        if (wake_timer_) wake_timer_->set({});
        return Sleep::until_woken;
    }
    oob_.answer_probes();
    const Sleep sleep = local_.prepare_to_sleep();
    if (sleep == Sleep::not_now) return sleep;
    // The library signals neither the end of a handshake nor the death of a peer.
    const bool unsignalled =
        std::exchange(library_refused_, false) || !deferred_.empty() || receives_.wants_buffers() ||
        recall_deadline_ ||
        (atomics_in_flight_ != 0 && device_->capabilities.atomics == Rdma::software);
    const Sleep safe = wake_timer_ ? set_wake_timer(sleep) : sleep;
    return unsignalled ? Sleep::briefly : safe;
}

Sleep Context::set_wake_timer(Sleep providers_answer) noexcept {
    if (local_.wait_descriptor() >= 0) {
        wake_timer_->set(missed_signal_interval);
        const bool may_retry = provider_.kind == Provider::Kind::efa && in_flight_ != 0;
        return may_retry ? Sleep::briefly : providers_answer;
    }
    wake_timer_->set(idle_poll_interval);
    const auto now = Clock::now();
    if (std::exchange(active_, false) || in_flight_ != 0) last_active_ = now;
    return now - last_active_ > idle_after ? Sleep::until_woken : Sleep::briefly;
}

}  // namespace farside::btl::ofi
