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

using Transfer = ssize_t (*)(fid_ep*, const fi_msg_rma*, std::uint64_t);

ssize_t transfer(Transfer call, fid_ep* endpoint, const Peer& peer, iovec local, void* descriptor,
                 const fi_rma_iov& remote, RequestContext& context, std::uint64_t flags) {
    const fi_msg_rma request{&local, &descriptor, 1, peer.destination, &remote, 1, &context, 0};
    return call(endpoint, &request, FI_COMPLETION | flags);
}

}  // namespace

template <class Start>
Posted Context::post(Peer& peer, Completion* completion, Start start) noexcept {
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

    operation->completion = completion;
    operation->fragment = nullptr;
    operation->result = nullptr;
    operation->steps_left = 1;
    operation->failure = {};
    operation->peer = &peer;
    if (const ssize_t result = start(*operation); result != 0) [[unlikely]] {
        operation->peer = nullptr;
        operations_.put(*operation);
        return refused(peer, static_cast<int>(-result));
    }
    ++in_flight_;
    if (peer.operations++ == 0) peer.monitor.end_wait();
    peer.connected = true;
    return Posted::in_flight;
}

template <class Start>
Posted Context::post_remote(Endpoint& peer, RemoteAddress remote, std::size_t size,
                            Completion& done, Start start) noexcept {
    const auto& key = *static_cast<const RemoteKey*>(remote.key);
    // The target checks too, but most providers answer by breaking the connection.
    if (remote.offset > key.size || size > key.size - remote.offset) {
        return refuse({Status::out_of_range, FI_EACCES, fi_strerror(FI_EACCES)});
    }
    const fi_rma_iov target{key.base + remote.offset, size, key.key};
    return post(static_cast<Peer&>(peer), &done,
                [&](Operation& operation) { return start(operation, target); });
}

Posted Context::refused(Peer& peer, int code) noexcept {
    if (code != FI_EAGAIN) {
        const Failure failure = failure_of(code);
        if (failure.status == Status::peer_failed || failure.status == Status::unreachable) {
            give_up_on(peer, failure);
        }
        return refuse(failure);
    }

    // With nothing in flight to fill a queue, a provider that has connected refuses only while it
    // connects again, and what we last sent may be lost.
    const auto now = Clock::now();
    int error = peer.monitor.check(now);
    if (peer.connected && provider_.native_sockets() && peer.operations == 0) {
        error = FI_ECONNRESET;
    } else if (peer.connected && provider_.over_rxm && in_flight_ == 0 &&
               peer.monitor.waited(now) > reconnect_timeout_) {
        error = FI_ETIMEDOUT;
    }
    if (error == 0) {
        library_refused_ = true;
        return Posted::try_again;
    }
    give_up_on(peer, failure_of(error));
    return refuse(peer.failure);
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
        post(peer, inject ? nullptr : fragment.completion, [&](Operation& operation) {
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

Posted Context::put(Endpoint& peer, LocalSpan from, RemoteAddress to, Completion& done) noexcept {
    return post_remote(peer, to, from.size, done, [&](Operation& operation, fi_rma_iov target) {
        const ssize_t result = transfer(fi_writemsg, local_.endpoint(), *operation.peer,
                                        {from.start, from.size}, Region::descriptor_of(from.region),
                                        target, operation.context, FI_DELIVERY_COMPLETE);
        // Whatever the flag asks, verbs completes a write once the target's adapter has it.
        // A read behind it waits until it is in memory.
        if (result == 0 && provider_.kind == Provider::Kind::verbs) {
            operation.last_byte = {target.addr + target.len - 1, 1, target.key};
            ++operation.steps_left;
            confirm(operation);
        }
        return result;
    });
}

void Context::confirm(Operation& put) noexcept {
    const ssize_t result =
        transfer(fi_readmsg, local_.endpoint(), *put.peer, {&put.scratch.fetched, 1},
                 put.descriptor, put.last_byte, put.confirmation, 0);
    if (result == 0) return;
    std::ignore = refused(*put.peer, static_cast<int>(-result));
    if (result != -FI_EAGAIN) give_up_on(*put.peer, last_failure());
    unconfirmed_.push(put);
}

Posted Context::get(Endpoint& peer, LocalSpan to, RemoteAddress from, Completion& done) noexcept {
    return post_remote(peer, from, to.size, done, [&](Operation& operation, fi_rma_iov target) {
        return transfer(fi_readmsg, local_.endpoint(), *operation.peer, {to.start, to.size},
                        Region::descriptor_of(to.region), target, operation.context, 0);
    });
}

Posted Context::atomic(Endpoint& peer, const Atomic& atomic, RemoteAddress word,
                       std::uint64_t& result, Completion& done) noexcept {
    if (device_->capabilities.atomics == Rdma::none) {
        return btl::Context::atomic(peer, atomic, word, result, done);
    }
    const auto start = [&](Operation& operation, fi_rma_iov target) {
        Operation::Scratch& scratch = operation.scratch;
        scratch = {atomic.operand, atomic.expected, 0};
        operation.result = &result;
        void* const descriptor = operation.descriptor;
        const fi_addr_t destination = operation.peer->destination;
        if (atomic.kind == Atomic::Kind::fetch_add) {
            return fi_fetch_atomic(local_.endpoint(), &scratch.operand, 1, descriptor,
                                   &scratch.fetched, descriptor, destination, target.addr,
                                   target.key, FI_UINT64, FI_SUM, &operation.context);
        }
        return fi_compare_atomic(local_.endpoint(), &scratch.operand, 1, descriptor,
                                 &scratch.expected, descriptor, &scratch.fetched, descriptor,
                                 destination, target.addr, target.key, FI_UINT64, FI_CSWAP,
                                 &operation.context);
    };
    const Posted posted = post_remote(peer, word, sizeof result, done, start);
    if (posted == Posted::in_flight) ++atomics_in_flight_;
    return posted;
}

}  // namespace farside::btl::ofi
