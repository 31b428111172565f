// Starting sends, puts, gets and atomics.

#include <cstring>
#include <exception>
#include <tuple>

#include "btl_ofi/context.hpp"

namespace farside::btl::ofi {
namespace {

// What one peer may tie up. The sockets providers would queue without limit.
constexpr std::uint32_t operations_per_peer = 256;
constexpr std::uint32_t fragments_per_peer = 32;
/// Operations behind one doorbell. The adapter starts on a long batch while we post the rest.
constexpr unsigned longest_chain = 16;

ssize_t submit_atomic(fid_ep* endpoint, Operation& operation, std::uint64_t flags) {
    Operation::Scratch& scratch = operation.scratch;
    void** descriptor = &operation.scratch_descriptor;
    const fi_ioc operand{&scratch.operand, 1};
    const fi_ioc expected{&scratch.expected, 1};
    fi_ioc fetched{&scratch.fetched, 1};
    const fi_rma_ioc word{operation.remote.addr, 1, operation.remote.key};
    const bool adds = operation.type == Operation::Type::fetch_add;
    const fi_msg_atomic request{&operand,
                                descriptor,
                                1,
                                operation.peer->destination,
                                &word,
                                1,
                                FI_UINT64,
                                adds ? FI_SUM : FI_CSWAP,
                                &operation.context,
                                0};
    return adds ? fi_fetch_atomicmsg(endpoint, &request, &fetched, descriptor, 1, flags)
                : fi_compare_atomicmsg(endpoint, &request, &expected, descriptor, 1, &fetched,
                                       descriptor, 1, flags);
}

}  // namespace

template <class Start>
Posted Context::post(Peer& peer, Operation::Type type, Completion* completion,
                     Start start) noexcept {
    if (peer.failure) [[unlikely]]
        return refuse(peer.failure);
    if (peer.operations >= operations_per_peer) return Posted::try_again;
    Operation* operation = nullptr;
    try {
        operation = operations_.get();
    } catch (const std::exception&) {
        return refuse(failure_of(FI_ENOMEM));
    }
    if (operation == nullptr) return Posted::try_again;

    operation->type = type;
    operation->completion = completion;
    operation->fragment = nullptr;
    operation->awaited = Operation::own_entry;
    operation->failure = {};
    operation->peer = &peer;
    if (const ssize_t result = start(*operation); result != 0) [[unlikely]] {
        operation->peer = nullptr;
        operations_.put(*operation);
        return refused(peer, static_cast<int>(-result));
    }
    ++in_flight_;
    if (peer.operations++ == 0 && type != Operation::Type::keepalive) peer.monitor.end_wait();
    // ofi_rxm accepts a post only over a live connection.
    if (peer.stop_detector && provider_.over_rxm) [[unlikely]]
        heard_from(peer);
    peer.connected = true;
    return Posted::in_flight;
}

template <class Describe>
Posted Context::post_remote(Endpoint& peer, Operation::Type type, RemoteAddress remote,
                            std::size_t size, Completion& done, Describe describe) noexcept {
    const auto& key = *static_cast<const RemoteKey*>(remote.key);
    // The target checks too, but most providers answer by breaking the connection.
    if (remote.offset > key.size || size > key.size - remote.offset) {
        return refuse({Status::out_of_range, FI_EACCES, fi_strerror(FI_EACCES)});
    }
    return post(static_cast<Peer&>(peer), type, &done, [&](Operation& operation) -> ssize_t {
        operation.remote = {key.base + remote.offset, size, key.key};
        describe(operation);
        // Of the providers with hardware RMA, only cxi puts off its doorbell for FI_MORE.
        if (batching_ && provider_.kind == Provider::Kind::cxi) {
            hold(operation);
            return 0;
        }
        const ssize_t result = submit(operation, 0);
        if (result == 0 && type == Operation::Type::put && provider_.confirms_by_read())
            await_confirmation(operation);
        return result;
    });
}

ssize_t Context::submit(Operation& operation, std::uint64_t flags) noexcept {
    flags |= FI_COMPLETION;
    if (operation.is_atomic()) {
        // Without it, cxi may keep the new value in the adapter, where the CPU doesn't see it.
        if (provider_.kind == Provider::Kind::cxi) flags |= FI_DELIVERY_COMPLETE;
        return submit_atomic(local_.endpoint(), operation, flags);
    }
    const fi_msg_rma request{&operation.local,
                             &operation.local_descriptor,
                             1,
                             operation.peer->destination,
                             &operation.remote,
                             1,
                             &operation.context,
                             0};
    return operation.type == Operation::Type::put
               ? fi_writemsg(local_.endpoint(), &request, flags | FI_DELIVERY_COMPLETE)
               : fi_readmsg(local_.endpoint(), &request, flags);
}

/// FI_MORE promises another post, so a batch's latest operation waits until it has a successor.
void Context::hold(Operation& operation) noexcept {
    if (Operation* earlier = std::exchange(held_, &operation))
        submit_or_defer(*earlier, ++chained_ % longest_chain != 0 ? FI_MORE : 0);
}

void Context::end_batch() noexcept {
    batching_ = false;
    chained_ = 0;
    if (Operation* last = std::exchange(held_, nullptr)) submit_or_defer(*last, 0);
    if (!deferred_.empty()) resume_deferred();
}

void Context::submit_or_defer(Operation& operation, std::uint64_t flags) noexcept {
    if (const ssize_t result = submit(operation, flags); result != 0) defer(operation, result);
}

void Context::defer(Operation& operation, ssize_t result) noexcept {
    std::ignore = refused(*operation.peer, static_cast<int>(-result));
    if (result != -FI_EAGAIN) give_up_on(*operation.peer, last_failure());
    deferred_.push(operation);
}

void Context::resume_deferred() noexcept {
    Fifo<Operation> waiting;
    while (Operation* operation = deferred_.pop()) waiting.push(*operation);
    while (Operation* operation = waiting.pop()) {
        if (operation->peer->failure) {
            abandoned_.push(*operation);
        } else if (provider_.confirms_by_read()) {
            post_confirming_read(*operation);
        } else {
            submit_or_defer(*operation, 0);
        }
    }
}

/// A lone put is confirmed at once. In a burst, one read confirms all the puts before it.
void Context::await_confirmation(Operation& put) noexcept {
    Peer& peer = *put.peer;
    put.awaited |= Operation::confirmation;
    put.next_confirmed = nullptr;
    const bool is_first = peer.unconfirmed == nullptr;
    if (is_first) {
        peer.unconfirmed = &put;
    } else {
        put.next_confirmed = std::exchange(peer.unconfirmed->next_confirmed, &put);
    }
    peer.unconfirmed->last_byte = {put.remote.addr + put.remote.len - 1, 1, put.remote.key};
    if (!is_first) return;
    if (batching_ || peer.confirming_reads != 0) {
        deferred_.push(put);
    } else {
        post_confirming_read(put);
    }
}

void Context::post_confirming_read(Operation& first_put) noexcept {
    Peer& peer = *first_put.peer;
    const iovec byte{&first_put.scratch.fetched, 1};
    const fi_msg_rma request{
        &byte, &first_put.scratch_descriptor, 1, peer.destination, &first_put.last_byte,
        1,     &first_put.read_context,       0};
    if (const ssize_t result = fi_readmsg(local_.endpoint(), &request, FI_COMPLETION); result != 0)
        return defer(first_put, result);
    peer.unconfirmed = nullptr;
    ++peer.confirming_reads;
}

Posted Context::refused(Peer& peer, int code) noexcept {
    if (code != FI_EAGAIN) {
        const Failure failure = failure_of(code);
        if (failure.status == Status::peer_failed || failure.status == Status::unreachable) {
            give_up_on(peer, failure);
        }
        return refuse(failure);
    }
    if (const int error = why_refused_for_good(peer)) {
        give_up_on(peer, failure_of(error));
        return refuse(peer.failure);
    }
    library_refused_ = true;
    return Posted::try_again;
}

Posted Context::send(Endpoint& endpoint, btl::Fragment& message) noexcept {
    auto& peer = static_cast<Peer&>(endpoint);
    auto& fragment = static_cast<Fragment&>(message);
    // Padding keeps the next message in a multi-receive buffer aligned.
    const std::size_t padded = round_up(fragment.length, 8);
    const std::size_t size = sizeof(Envelope) + padded;
    const bool inject = size <= inject_size_;
    if (!inject && peer.fragments >= fragments_per_peer && !peer.failure) return Posted::try_again;

    store(fragment.segment.iov_base,
          Envelope{peer.secret, name_, static_cast<std::uint32_t>(fragment.length), fragment.tag});
    std::memset(fragment.payload + fragment.length, 0, padded - fragment.length);
    fragment.segment.iov_len = size;
    fragment.request.addr = peer.destination;

    // An injected message asks for an entry too. It costs no system call, and without it we could
    // neither bound the provider's queue, nor tell when that is empty, nor hear of an error.
    const Posted posted =
        post(peer, Operation::Type::send, inject ? nullptr : fragment.completion,
             [&](Operation& operation) {
                 if (!inject) operation.fragment = &fragment;
                 fragment.request.context = &operation.context;
                 return fi_sendmsg(local_.endpoint(), &fragment.request,
                                   FI_COMPLETION | FI_INJECT_COMPLETE | (inject ? FI_INJECT : 0));
             });
    if (posted != Posted::in_flight) return posted;
    if (inject) {
        release(fragment);
        return Posted::done;
    }
    ++peer.fragments;
    return Posted::in_flight;
}

void Context::send_keepalive(Peer& peer, Clock::time_point now, Clock::duration interval) noexcept {
    if (now < peer.next_keepalive) return;
    peer.next_keepalive = now + interval;
    const Posted posted =
        post(peer, Operation::Type::keepalive, nullptr, [&](Operation& operation) {
            // Shorter than an envelope, so the peer drops it.
            operation.scratch.operand = 0;
            operation.local = {&operation.scratch.operand, sizeof operation.scratch.operand};
            const fi_msg request{&operation.local,
                                 &operation.scratch_descriptor,
                                 1,
                                 peer.destination,
                                 &operation.context,
                                 0};
            return fi_sendmsg(local_.endpoint(), &request, FI_COMPLETION | FI_INJECT_COMPLETE);
        });
    peer.keepalive_accepted = posted == Posted::in_flight;
}

Posted Context::transfer(Endpoint& peer, Operation::Type direction, LocalSpan local,
                         RemoteAddress remote, Completion& done) noexcept {
    return post_remote(peer, direction, remote, local.size, done, [&](Operation& operation) {
        operation.local = {local.start, local.size};
        operation.local_descriptor = Region::descriptor_of(local.region);
        if (direction == Operation::Type::put && local.size <= device_->capabilities.max_inline) {
            operation.local.iov_base =
                std::memcpy(operation.scratch.data.data(), local.start, local.size);
            operation.local_descriptor = operation.scratch_descriptor;
        }
    });
}

Posted Context::atomic(Endpoint& peer, const Atomic& atomic, RemoteAddress word,
                       std::uint64_t& result, Completion& done) noexcept {
    if (device_->capabilities.atomics == Rdma::none) {
        return btl::Context::atomic(peer, atomic, word, result, done);
    }
    const auto type = atomic.kind == Atomic::Kind::fetch_add ? Operation::Type::fetch_add
                                                             : Operation::Type::compare_swap;
    const Posted posted =
        post_remote(peer, type, word, sizeof result, done, [&](Operation& operation) {
            operation.scratch.operand = atomic.operand;
            operation.scratch.expected = atomic.expected;
            operation.result = &result;
        });
    if (posted == Posted::in_flight) {
        ++atomics_in_flight_;
        ++static_cast<Peer&>(peer).atomics;
    }
    return posted;
}

}  // namespace farside::btl::ofi
