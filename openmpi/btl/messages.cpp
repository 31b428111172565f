// ob1's messages.
//
// ob1 retries an acknowledgement that found no buffer only when something else completes, which
// may be never. So allocation doesn't fail here: the port spills a message that finds no fragment.
// It completes no sooner than the transport has it, which holds a blocking sender back.

#include <algorithm>

#include "openmpi/btl/bridge.hpp"

namespace farside::openmpi {

void Message::complete(const btl::Failure& failure) noexcept { bridge.finish(*this, failure); }

farside_btl_message Bridge::allocate(BridgePeer& peer, std::size_t size) {
    const std::scoped_lock lock(lock_);
    Message* message = messages_.get();
    if (!message) return {};
    message->peer = &peer;
    try {
        message->fragment = &port_.draft(*peer.port_peer, size);
        return {message, message->fragment->payload, message->note};
    } catch (...) {
        recycle(*message);
        throw;
    }
}

void Bridge::release(Message& message) noexcept {
    const std::scoped_lock lock(lock_);
    recycle(message);
}

void Bridge::recycle(Message& message) noexcept {
    if (btl::Fragment* unsent = std::exchange(message.fragment, nullptr)) {
        port_.release(*message.peer->port_peer, *unsent);
    }
    messages_.put(message);
}

void Bridge::send(Message& message, std::uint8_t tag, std::size_t size) noexcept {
    const std::scoped_lock lock(lock_);
    btl::Fragment& fragment = *std::exchange(message.fragment, nullptr);
    fragment.length = size;
    fragment.tag = tag;
    fragment.completion = &message;
    ++messages_sent_;
    port_.send(*message.peer->port_peer, fragment);
}

void Bridge::finish(Message& message, const btl::Failure& failure) noexcept {
    if (failure) give_up(message.peer->process, failure);
    bool ours = true;
    call_up([&] { ours = farside_btl_on_sent(message.note); });
    if (ours) recycle(message);
}

void Bridge::on_message(std::uint64_t /*source*/, std::uint8_t tag, ByteView payload) noexcept {
    if (tag == check_tag) return on_report(payload);
    if (is_checking_) {
        early_messages_.emplace_back(tag, Bytes(payload.begin(), payload.end()));
        return;
    }
    call_up([&] { farside_btl_on_message(tag, payload.data(), payload.size()); });
}

void Bridge::deliver_early_messages() noexcept {
    for (const auto& [tag, payload] : std::exchange(early_messages_, {}))
        on_message(0, tag, payload);
}

}  // namespace farside::openmpi
