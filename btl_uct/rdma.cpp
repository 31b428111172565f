// Put, get and atomics.
//
// UCT promises only that a put's source is free. What makes it complete at the target differs:
// shared memory and cma have done the copy, tcp completes on the target's acknowledgement, and on
// InfiniBand a read follows on the same queue pair, which can't return before the write is placed.
// One such read confirms all the puts before it. UCX's own remote flush works that way too.

#include <algorithm>
#include <atomic>

#include "btl_uct/context.hpp"
#include "opal/backoff.hpp"

namespace farside::btl::uct {
namespace {

using Step = RdmaOperation::Step;

/// Up to this size a copy through UCT's buffers is as fast as zero copy.
constexpr std::size_t copy_limit = 256;

constexpr Failure unsupported{Status::unsupported, UCS_ERR_UNSUPPORTED,
                              "the transport lacks this operation"};

void unpack(void* to, const void* from, std::size_t size) noexcept { std::memcpy(to, from, size); }
void discard(void* /*to*/, const void* /*from*/, std::size_t /*size*/) noexcept {}

/// One post's outcome, and how many bytes it takes care of.
struct Piece {
    ucs_status_t code;
    std::size_t size;
};

Piece write_piece(const Interface& interface, RdmaOperation& operation,
                  bool can_zero_copy) noexcept {
    const auto& limits = interface.attributes().cap.put;
    uct_ep_h endpoint = operation.state.peer->handle.get();
    const uct_iov_t& iov = operation.iov;

    if (interface.offers(UCT_IFACE_FLAG_PUT_SHORT) && iov.length <= limits.max_short) {
        return {uct_ep_put_short(endpoint, iov.buffer, static_cast<unsigned>(iov.length),
                                 operation.remote, operation.key),
                iov.length};
    }
    const bool zero_copy = can_zero_copy && interface.offers(UCT_IFACE_FLAG_PUT_ZCOPY) &&
                           iov.length > std::max(copy_limit, limits.min_zcopy);
    if (zero_copy || !interface.offers(UCT_IFACE_FLAG_PUT_BCOPY)) {
        return {
            uct_ep_put_zcopy(endpoint, &iov, 1, operation.remote, operation.key, &operation.state),
            iov.length};
    }
    ByteView part(static_cast<const std::byte*>(iov.buffer),
                  std::min(iov.length, limits.max_bcopy));
    return {
        status_of(uct_ep_put_bcopy(endpoint, pack_view, &part, operation.remote, operation.key)),
        part.size()};
}

Piece read_piece(const Interface& interface, RdmaOperation& operation,
                 bool can_zero_copy) noexcept {
    const auto& limits = interface.attributes().cap.get;
    uct_ep_h endpoint = operation.state.peer->handle.get();
    const uct_iov_t& iov = operation.iov;

    const bool zero_copy = can_zero_copy && interface.offers(UCT_IFACE_FLAG_GET_ZCOPY) &&
                           iov.length > std::max(copy_limit, limits.min_zcopy);
    if (zero_copy || !interface.offers(UCT_IFACE_FLAG_GET_BCOPY)) {
        return {
            uct_ep_get_zcopy(endpoint, &iov, 1, operation.remote, operation.key, &operation.state),
            iov.length};
    }
    const std::size_t size = std::min(iov.length, limits.max_bcopy);
    return {uct_ep_get_bcopy(endpoint, unpack, iov.buffer, size, operation.remote, operation.key,
                             &operation.state),
            size};
}

}  // namespace

Ref<btl::Region> Context::register_memory(std::byte* start, std::size_t size, Access access) {
    return domain_.register_memory(start, size, access);
}

Ref<btl::Region> Context::allocate_region(std::size_t size) {
    if (domain_.exposes_any_memory()) return btl::Context::allocate_region(size);
    return domain_.allocate_region(size);
}

Ref<btl::RemoteKey> Context::import_key(btl::Endpoint& /*peer*/, ByteView key) {
    return domain_.import_key(key);
}

Posted Context::put(btl::Endpoint& peer, LocalSpan from, RemoteAddress to,
                    Completion& done) noexcept {
    if (device_->capabilities.put == Rdma::none) return refuse(unsupported);
    return transfer(static_cast<Endpoint&>(peer), Step::write, from, to, done);
}

Posted Context::get(btl::Endpoint& peer, LocalSpan to, RemoteAddress from,
                    Completion& done) noexcept {
    if (device_->capabilities.get == Rdma::none) return refuse(unsupported);
    return transfer(static_cast<Endpoint&>(peer), Step::read, to, from, done);
}

Posted Context::atomic(btl::Endpoint& endpoint, const Atomic& atomic, RemoteAddress word,
                       std::uint64_t& result, Completion& done) noexcept {
    if (device_->capabilities.atomics == Rdma::none) return refuse(unsupported);
    if (static_cast<const RemoteKey*>(word.key)->address(word.offset) % sizeof result != 0) {
        return refuse({Status::bad_argument, 0, "the word is not aligned to 8 bytes"});
    }
    auto& peer = static_cast<Endpoint&>(endpoint);
    RdmaOperation* operation = nullptr;
    const Posted prepared = prepare(peer, word, sizeof result, done, operation);
    if (!operation) return prepared;

    const ucs_status_t code =
        atomic.kind == Atomic::Kind::fetch_add
            ? uct_ep_atomic64_fetch(peer.handle.get(), UCT_ATOMIC_OP_ADD, atomic.operand, &result,
                                    operation->remote, operation->key, &operation->state)
            : uct_ep_atomic_cswap64(peer.handle.get(), atomic.expected, atomic.operand,
                                    operation->remote, operation->key, &result, &operation->state);
    if (code == UCS_INPROGRESS) {
        peer.unfenced_atomic = true;
        return count_in_flight(peer);
    }
    rdma_operations_.put(*operation);
    return code == UCS_OK ? Posted::done : refusal(peer, code);
}

/// Sets `operation` to one that is aimed at `remote`, or else returns the post's result.
Posted Context::prepare(Endpoint& peer, RemoteAddress remote, std::size_t size, Completion& done,
                        RdmaOperation*& operation) noexcept {
    // Only InfiniBand would check this at the target.
    const auto& key = *static_cast<const RemoteKey*>(remote.key);
    if (!key.holds(remote.offset, size)) {
        return refuse({Status::out_of_range, 0, "the access lies outside the peer's region"});
    }
    if (!admits(peer)) return refusal(peer);
    try {
        operation = rdma_operations_.get();
    } catch (const std::exception&) {
        return refuse(failure_of(UCS_ERR_NO_MEMORY));
    }
    if (!operation) return Posted::try_again;
    operation->state.begin(peer, &done, rdma_operations_);
    operation->remote = key.address(remote.offset);
    operation->key = key.get();
    return Posted::done;
}

Posted Context::transfer(Endpoint& peer, Step direction, LocalSpan local, RemoteAddress remote,
                         Completion& done) noexcept {
    if (local.size == 0 || local.size > device_->capabilities.max_transfer) {
        return refuse({Status::bad_argument, 0, "the transfer is empty or too long"});
    }
    RdmaOperation* operation = nullptr;
    const Posted prepared = prepare(peer, remote, local.size, done, operation);
    if (!operation) return prepared;

    const auto* region = static_cast<const Region*>(local.region);
    operation->next = direction;
    operation->iov.buffer = local.start;
    operation->iov.length = local.size;
    operation->iov.memh = region ? region->handle() : UCT_MEM_HANDLE_NULL;

    if (const ucs_status_t code = step(*operation); code != UCS_OK) {
        rdma_operations_.put(*operation);
        return refusal(peer, code);
    }
    if (direction == Step::write && family() == Family::infiniband) {
        operation->state.awaited |= CompletionState::confirmation;
    } else if (operation->next == Step::none && operation->state.count == 1) {
        // The processor made the copy. Whatever the caller does next must not overtake it.
        memory_fence(std::memory_order_seq_cst);
        rdma_operations_.put(*operation);
        return Posted::done;
    }
    advance(*operation);
    return count_in_flight(peer);
}

/// Makes the operation's next post. Unless that returns UCS_OK, nothing has changed.
ucs_status_t Context::step(RdmaOperation& operation) noexcept {
    uct_iov_t& iov = operation.iov;
    const bool can_zero_copy = iov.memh || !domain_.needs_local_handles();

    Endpoint& peer = *operation.state.peer;
    const bool reads = operation.next == Step::read;
    if (reads && peer.unfenced_atomic) order_next_read(peer);

    ++operation.state.count;
    const Piece piece = reads ? read_piece(interface_, operation, can_zero_copy)
                              : write_piece(interface_, operation, can_zero_copy);
    if (piece.code != UCS_INPROGRESS) --operation.state.count;
    if (UCS_STATUS_IS_ERR(piece.code)) return piece.code;

    iov.buffer = static_cast<std::byte*>(iov.buffer) + piece.size;
    iov.length -= piece.size;
    operation.remote += piece.size;
    if (iov.length == 0) operation.next = Step::none;
    if (reads) peer.unfenced_atomic = false;
    return UCS_OK;
}

/// Makes the remaining posts, or leaves the operation for progress() to go on with.
void Context::advance(RdmaOperation& operation) noexcept {
    CompletionState& state = operation.state;
    const Failure& peer_failure = state.peer->failure;
    while (operation.next != Step::none) {
        const ucs_status_t code =
            peer_failure ? static_cast<ucs_status_t>(peer_failure.code) : step(operation);
        if (code == UCS_ERR_NO_RESOURCE) return defer(state);
        if (code != UCS_OK) {
            uct_completion_update_status(&state, code);
            state.awaited = CompletionState::own_posts;
            break;
        }
    }
    if (state.awaited & CompletionState::confirmation) await_confirmation(operation);
    if (--state.count == 0) CompletionState::finish(&state);
}

/// A lone put is confirmed at once. In a burst, the read waits for the next progress().
void Context::await_confirmation(RdmaOperation& put) noexcept {
    Endpoint& peer = *put.state.peer;
    if (RdmaOperation* first = peer.unconfirmed) {
        put.next_confirmed = std::exchange(first->next_confirmed, &put);
        first->remote = put.remote;
        first->key = put.key;
        return;
    }
    peer.unconfirmed = &put;
    put.next_confirmed = nullptr;
    if (batching_ || peer.confirming_reads != 0) {
        defer(put.read);
    } else {
        post_confirming_read(put);
    }
}

void Context::post_confirming_read(RdmaOperation& first_put) noexcept {
    Endpoint& peer = *first_put.state.peer;
    CompletionState& read = first_put.read;
    read.begin(peer, nullptr, rdma_operations_);
    auto code = static_cast<ucs_status_t>(peer.failure.code);
    if (!peer.failure) {
        order_next_read(peer);
        code = uct_ep_get_bcopy(peer.handle.get(), discard, nullptr, 1, first_put.remote - 1,
                                first_put.key, &read);
    }
    if (code == UCS_ERR_NO_RESOURCE) return defer(read);
    peer.unconfirmed = nullptr;
    ++peer.confirming_reads;
    if (code == UCS_INPROGRESS) return;
    read.status = code;
    CompletionState::finish(&read);
}

void Context::end_batch() noexcept {
    batching_ = false;
    for (unsigned left = std::exchange(deferred_count_, 0); left > 0; --left) {
        const CompletionState& state = *deferred_.pop();
        auto& operation = static_cast<RdmaOperation&>(state.item);
        if (state.is_confirming_read) {
            post_confirming_read(operation);
        } else {
            advance(operation);
        }
    }
}

}  // namespace farside::btl::uct
