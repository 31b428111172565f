#include "btl_uct/context.hpp"

namespace farside::btl::uct {
namespace {

/// Below this a copy costs less than a completion.
constexpr std::size_t zero_copy_threshold = 2048;

}  // namespace

Fragment* Context::allocate(std::size_t size) {
    const std::size_t limit = device_->capabilities.max_message;
    if (limit == 0) fail(Status::unsupported, device_->name, " carries no messages");
    if (size > limit) {
        fail(Status::bad_argument, "a message of ", size, " bytes is above the ", limit, " that ",
             device_->name, " carries");
    }
    SendFragment* fragment = send_fragments_.get();
    if (fragment) fragment->completion = nullptr;
    return fragment;
}

Posted Context::send(btl::Endpoint& endpoint, Fragment& fragment) noexcept {
    auto& peer = static_cast<Endpoint&>(endpoint);
    if (fragment.length > fragment.capacity) [[unlikely]] {
        return refuse({Status::bad_argument, 0, "the message is longer than its fragment"});
    }
    if (!admits(peer)) return refusal(peer);

    const ucs_status_t code = post(peer, static_cast<SendFragment&>(fragment));
    if (code == UCS_INPROGRESS) return count_in_flight(peer);
    if (code != UCS_OK) return refusal(peer, code);
    unflushed_ = true;
    send_fragments_.put(fragment);
    return Posted::done;
}

ucs_status_t Context::post(Endpoint& peer, SendFragment& fragment) noexcept {
    const Envelope envelope{peer.address.identity.secret, config_.name,
                            static_cast<std::uint32_t>(fragment.length), fragment.tag};
    store(fragment.iov.buffer, envelope);
    ByteView message(static_cast<const std::byte*>(fragment.iov.buffer),
                     sizeof envelope + fragment.length);
    const auto& limits = interface_.attributes().cap.am;
    uct_ep_h handle = peer.handle.get();

    if (message.size() <= limits.max_short) {
        // UCT takes the first word apart, and delivers it in front of the rest.
        const ByteView rest = message.subspan(sizeof envelope.secret);
        return uct_ep_am_short(handle, ReceiveQueue::message_id, envelope.secret, rest.data(),
                               static_cast<unsigned>(rest.size()));
    }
    if (message.size() >= zero_copy_threshold && interface_.offers(UCT_IFACE_FLAG_AM_ZCOPY)) {
        fragment.iov.length = message.size();
        fragment.state.begin(peer, fragment.completion, send_fragments_);
        return uct_ep_am_zcopy(handle, ReceiveQueue::message_id, nullptr, 0, &fragment.iov, 1, 0,
                               &fragment.state);
    }
    return status_of(uct_ep_am_bcopy(handle, ReceiveQueue::message_id, pack_view, &message, 0));
}

}  // namespace farside::btl::uct
