// ob1's messages.
//
// ob1 retries an acknowledgement that found no buffer only when something else completes, which
// may be never. So allocation doesn't fail here: a message that finds no fragment, or a congested
// peer, spills to the heap and waits its turn. It completes no sooner than the transport has it,
// which holds a blocking sender back.

#include <algorithm>

#include "openmpi/btl_bridge.hpp"

namespace farside::openmpi {

void Message::complete(const btl::Failure& failure) noexcept { bridge.finish(*this, failure); }

farside_btl_message Bridge::allocate(BridgePeer& peer, std::size_t size) {
    const std::scoped_lock lock(lock_);
    Message* message = messages_.get();
    if (!message) return {};
    message->peer = &peer;
    try {
        if (peer.waiting.empty() && !port_.congested(*peer.link)) {
            message->fragment = port_.allocate(*peer.link, size);
        }
        if (message->fragment) return {message, message->fragment->payload, message->note};
        message->spill.resize(size);
        return {message, message->spill.data(), message->note};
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
        port_.release(*message.peer->link, *unsent);
    }
    message.spill = Bytes();
    messages_.put(message);
}

void Bridge::send(Message& message, std::uint8_t tag, std::size_t size) noexcept {
    const std::scoped_lock lock(lock_);
    message.tag = tag;
    if (message.fragment) return hand_over(message, size);

    BridgePeer& peer = *message.peer;
    message.spill.resize(std::min(size, message.spill.size()));
    if (peer.waiting.empty()) {
        crowded_.push(peer);
        ++crowded_count_;
    }
    peer.waiting.push(message);
}

void Bridge::hand_over(Message& message, std::size_t size) noexcept {
    btl::Fragment& fragment = *std::exchange(message.fragment, nullptr);
    fragment.length = size;
    fragment.tag = message.tag;
    fragment.completion = &message;
    ++messages_sent_;
    port_.send(*message.peer->link, fragment);
}

void Bridge::send_waiting() noexcept {
    const std::size_t max_message = port_.capabilities().max_message;
    for (std::size_t left = std::exchange(crowded_count_, 0); left > 0; --left) {
        BridgePeer& peer = *crowded_.pop();
        while (!peer.waiting.empty() && !port_.congested(*peer.link)) {
            btl::Fragment* fragment = nullptr;
            try {
                fragment = port_.allocate(*peer.link, max_message);
            } catch (const std::exception& error) {
                give_up(peer.process, {Status::no_memory, 0, error.what()});
            }
            if (!fragment) break;
            Message& message = *peer.waiting.pop();
            std::copy(message.spill.begin(), message.spill.end(), fragment->payload);
            message.fragment = fragment;
            hand_over(message, message.spill.size());
        }
        if (!peer.waiting.empty()) {
            crowded_.push(peer);
            ++crowded_count_;
        }
    }
}

void Bridge::finish(Message& message, const btl::Failure& failure) noexcept {
    if (failure) give_up(message.peer->process, failure);
    bool ours = true;
    call_up([&] { ours = farside_btl_on_sent(message.note); });
    if (ours) recycle(message);
}

void Bridge::on_message(std::uint64_t /*source*/, std::uint8_t tag, ByteView payload) noexcept {
    call_up([&] { farside_btl_on_message(tag, payload.data(), payload.size()); });
}

}  // namespace farside::openmpi
