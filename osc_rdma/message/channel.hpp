#pragma once

#include <algorithm>
#include <map>

#include "osc_rdma/message/outgoing_message.hpp"
#include "osc_rdma/message/wire.hpp"
#include "osc_rdma/peer/dispatcher.hpp"

namespace farside::osc {

/// Addresses and numbers one window's messages to one rank, and waits for that rank.
class Channel {
public:
    Channel(Dispatcher& dispatcher, int peer, Link& link) noexcept
        : dispatcher_(dispatcher), peer_(peer) {
        set_link(link);
    }
    void set_link(Link& link) noexcept {
        link_ = &link;
        link.in_use = true;
    }

    [[nodiscard]] Dispatcher& dispatcher() const noexcept { return dispatcher_; }
    [[nodiscard]] Engine& engine() const noexcept { return dispatcher_.engine(); }
    [[nodiscard]] int peer() const noexcept { return peer_; }
    [[nodiscard]] bool dynamic() const noexcept { return dispatcher_.peers().dynamic(); }
    [[nodiscard]] Link& link() const noexcept { return *link_; }
    [[nodiscard]] std::string describe_peer() const { return link_->process.identity.describe(); }
    template <class Done>
    void wait_until(Done&& done) {
        dispatcher_.wait_for(peer_, done);
    }

    /// Opens a message with room for `size` bytes at least.
    void open(OutgoingMessage& message, std::size_t size) {
        message.open(link(), size, body_size());
    }
    /// The largest body that is worth sending at once.
    [[nodiscard]] std::size_t body_size() const noexcept { return link_->protocols.message_size; }

    void send(OutgoingMessage& message, wire::Header header) {
        header.window = dispatcher_.name();
        header.source = dispatcher_.peers().self();
        if (header.subject == wire::Subject::requests) {
            header.sequence = requests_sent_++;
        } else if (header.subject < wire::Subject::ping) {
            header.sequence = answers_sent_++;
        }
        engine().stir();
        message.send(header);
    }

    /// Sends a short message whose body is `first`, then `second`.
    void tell(const wire::Header& header, ByteView first = {}, ByteView second = {}) {
        OutgoingMessage message;
        message.open(link(), first.size() + second.size(), first.size() + second.size());
        std::copy(first.begin(), first.end(), message.claim(first.size()));
        std::copy(second.begin(), second.end(), message.claim(second.size()));
        send(message, header);
    }

private:
    Dispatcher& dispatcher_;
    Link* link_;
    int peer_;
    std::uint32_t requests_sent_ = 0;
    std::uint32_t answers_sent_ = 0;
};

/// Puts one stream's arriving messages back in order, and holds them while the stream is stalled.
/// `handle(message)` returns false to stall it, and will be given the same message again.
class ReorderBuffer {
public:
    template <class Handle>
    void accept(std::uint32_t sequence, ByteView message, Handle&& handle) {
        if (sequence == next_ && !stalled_) [[likely]] {
            stalled_ = !handle(message);
            if (!stalled_) {
                ++next_;
                if (!held_.empty()) resume(handle);
                return;
            }
        }
        if (sequence - next_ > max_lead ||
            !held_.try_emplace(sequence, message.begin(), message.end()).second) {
            wire::malformed("sequence");
        }
    }

    template <class Handle>
    void resume(Handle&& handle) {
        for (auto next = held_.find(next_); next != held_.end(); next = held_.find(++next_)) {
            stalled_ = !handle(ByteView(next->second));
            if (stalled_) return;
            held_.erase(next);
        }
    }

    [[nodiscard]] bool stalled() const noexcept { return stalled_; }

private:
    /// Far more than a sender's credit allows.
    static constexpr std::uint32_t max_lead = 1U << 24U;

    std::uint32_t next_ = 0;
    bool stalled_ = false;
    std::map<std::uint32_t, Bytes> held_;
};

}  // namespace farside::osc
