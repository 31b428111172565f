// Put, get and atomics.
//
// UCT promises only that a put's source is free. What makes it complete at the target differs:
// shared memory and cma have done the copy, tcp completes on the target's acknowledgement, and on
// InfiniBand a read follows on the same queue pair, which can't return before the write is placed.

#include <algorithm>
#include <atomic>

#include "btl_uct/context.hpp"
#include "opal/backoff.hpp"

namespace farside::btl::uct {
namespace {

using Step = UserFragment::Step;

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

Piece write_piece(const Interface& interface, UserFragment& fragment, bool can_zero_copy) noexcept {
    const auto& limits = interface.attributes().cap.put;
    uct_ep_h endpoint = fragment.pending.peer->handle.get();
    const uct_iov_t& iov = fragment.iov;

    if (interface.offers(UCT_IFACE_FLAG_PUT_SHORT) && iov.length <= limits.max_short) {
        return {uct_ep_put_short(endpoint, iov.buffer, static_cast<unsigned>(iov.length),
                                 fragment.remote, fragment.key),
                iov.length};
    }
    const bool zero_copy = can_zero_copy && interface.offers(UCT_IFACE_FLAG_PUT_ZCOPY) &&
                           iov.length > std::max(copy_limit, limits.min_zcopy);
    if (zero_copy || !interface.offers(UCT_IFACE_FLAG_PUT_BCOPY)) {
        return {
            uct_ep_put_zcopy(endpoint, &iov, 1, fragment.remote, fragment.key, &fragment.pending),
            iov.length};
    }
    ByteView part(static_cast<const std::byte*>(iov.buffer),
                  std::min(iov.length, limits.max_bcopy));
    return {status_of(uct_ep_put_bcopy(endpoint, pack_view, &part, fragment.remote, fragment.key)),
            part.size()};
}

Piece read_piece(const Interface& interface, UserFragment& fragment, bool can_zero_copy) noexcept {
    const auto& limits = interface.attributes().cap.get;
    uct_ep_h endpoint = fragment.pending.peer->handle.get();
    const uct_iov_t& iov = fragment.iov;

    const bool zero_copy = can_zero_copy && interface.offers(UCT_IFACE_FLAG_GET_ZCOPY) &&
                           iov.length > std::max(copy_limit, limits.min_zcopy);
    if (zero_copy || !interface.offers(UCT_IFACE_FLAG_GET_BCOPY)) {
        return {
            uct_ep_get_zcopy(endpoint, &iov, 1, fragment.remote, fragment.key, &fragment.pending),
            iov.length};
    }
    const std::size_t size = std::min(iov.length, limits.max_bcopy);
    return {uct_ep_get_bcopy(endpoint, unpack, iov.buffer, size, fragment.remote, fragment.key,
                             &fragment.pending),
            size};
}

Piece read_back(UserFragment& fragment) noexcept {
    return {uct_ep_get_bcopy(fragment.pending.peer->handle.get(), discard, nullptr, 1,
                             fragment.remote - 1, fragment.key, &fragment.pending),
            0};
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

Posted Context::atomic(btl::Endpoint& endpoint, const Atomic& operation, RemoteAddress word,
                       std::uint64_t& result, Completion& done) noexcept {
    if (device_->capabilities.atomics == Rdma::none) return refuse(unsupported);
    if (static_cast<const RemoteKey*>(word.key)->address(word.offset) % sizeof result != 0) {
        return refuse({Status::bad_argument, 0, "the word is not aligned to 8 bytes"});
    }
    auto& peer = static_cast<Endpoint&>(endpoint);
    UserFragment* fragment = nullptr;
    const Posted prepared = prepare(peer, word, sizeof result, done, fragment);
    if (!fragment) return prepared;

    const ucs_status_t code =
        operation.kind == Atomic::Kind::fetch_add
            ? uct_ep_atomic64_fetch(peer.handle.get(), UCT_ATOMIC_OP_ADD, operation.operand,
                                    &result, fragment->remote, fragment->key, &fragment->pending)
            : uct_ep_atomic_cswap64(peer.handle.get(), operation.expected, operation.operand,
                                    fragment->remote, fragment->key, &result, &fragment->pending);
    if (code == UCS_INPROGRESS) return launched(peer);
    user_fragments_.put(*fragment);
    return code == UCS_OK ? Posted::done : refusal(peer, code);
}

/// Sets `fragment` to one that is aimed at `remote`, or else returns the post's result.
Posted Context::prepare(Endpoint& peer, RemoteAddress remote, std::size_t size, Completion& done,
                        UserFragment*& fragment) noexcept {
    // Only InfiniBand would check this at the target.
    const auto& key = *static_cast<const RemoteKey*>(remote.key);
    if (!key.holds(remote.offset, size)) {
        return refuse({Status::out_of_range, 0, "the access lies outside the peer's region"});
    }
    if (!admits(peer)) return refusal(peer);
    try {
        fragment = user_fragments_.get();
    } catch (const std::exception&) {
        return refuse(failure_of(UCS_ERR_NO_MEMORY));
    }
    if (!fragment) return Posted::try_again;
    fragment->pending.begin(peer, &done, user_fragments_);
    fragment->remote = key.address(remote.offset);
    fragment->key = key.get();
    return Posted::done;
}

Posted Context::transfer(Endpoint& peer, Step direction, LocalSpan local, RemoteAddress remote,
                         Completion& done) noexcept {
    if (local.size == 0 || local.size > device_->capabilities.max_transfer) {
        return refuse({Status::bad_argument, 0, "the transfer is empty or too long"});
    }
    UserFragment* fragment = nullptr;
    const Posted prepared = prepare(peer, remote, local.size, done, fragment);
    if (!fragment) return prepared;

    const auto* region = static_cast<const Region*>(local.region);
    fragment->next = direction;
    fragment->iov.buffer = local.start;
    fragment->iov.length = local.size;
    fragment->iov.memh = region ? region->handle() : UCT_MEM_HANDLE_NULL;

    if (const ucs_status_t code = step(*fragment); code != UCS_OK) {
        user_fragments_.put(*fragment);
        return refusal(peer, code);
    }
    if (fragment->next == Step::none && fragment->pending.count == 1) {
        // The processor made the copy. Whatever the caller does next must not overtake it.
        memory_fence(std::memory_order_seq_cst);
        user_fragments_.put(*fragment);
        return Posted::done;
    }
    advance(*fragment);
    return launched(peer);
}

/// Makes the fragment's next post. Unless that returns UCS_OK, nothing has changed.
ucs_status_t Context::step(UserFragment& fragment) noexcept {
    uct_iov_t& iov = fragment.iov;
    const bool can_zero_copy = iov.memh || !domain_.needs_local_handles();

    ++fragment.pending.count;
    const Piece piece =
        fragment.next == Step::write  ? write_piece(interface_, fragment, can_zero_copy)
        : fragment.next == Step::read ? read_piece(interface_, fragment, can_zero_copy)
                                      : read_back(fragment);
    if (piece.code != UCS_INPROGRESS) --fragment.pending.count;
    if (UCS_STATUS_IS_ERR(piece.code)) return piece.code;

    iov.buffer = static_cast<std::byte*>(iov.buffer) + piece.size;
    iov.length -= piece.size;
    fragment.remote += piece.size;
    if (iov.length == 0) {
        const bool unconfirmed = fragment.next == Step::write && family() == Family::infiniband;
        fragment.next = unconfirmed ? Step::read_back : Step::none;
    }
    return UCS_OK;
}

/// Makes the remaining posts, or leaves the fragment for progress() to go on with.
void Context::advance(UserFragment& fragment) noexcept {
    Pending& pending = fragment.pending;
    const Failure& peer_failure = pending.peer->failure;
    while (fragment.next != Step::none) {
        const ucs_status_t code =
            peer_failure ? static_cast<ucs_status_t>(peer_failure.code) : step(fragment);
        if (code == UCS_ERR_NO_RESOURCE) {
            stalled_.push(pending);
            ++stalled_count_;
            return;
        }
        if (code != UCS_OK) {
            uct_completion_update_status(&pending, code);
            break;
        }
    }
    if (--pending.count == 0) Pending::finish(&pending);
}

void Context::resume_stalled() noexcept {
    for (unsigned left = std::exchange(stalled_count_, 0); left > 0; --left) {
        advance(static_cast<UserFragment&>(stalled_.pop()->item));
    }
}

}  // namespace farside::btl::uct
