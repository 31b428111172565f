#pragma once

#include <algorithm>
#include <map>

#include "osc_rdma/window_state.hpp"
#include "osc_rdma/wire.hpp"

namespace farside::osc {

/// Addresses and numbers one window's messages to one rank.
class Channel {
public:
    Channel(WindowState& window, int peer) noexcept
        : window_(window), member_(window.members[peer]), peer_(peer) {}

    [[nodiscard]] WindowState& window() const noexcept { return window_; }
    [[nodiscard]] int peer() const noexcept { return peer_; }
    [[nodiscard]] Link& link() const noexcept { return *member_.link; }

    /// Opens a draft with room for `size` bytes at least.
    void open(Draft& draft, std::size_t size) { draft.open(link(), size, body_size()); }
    /// The largest body that is worth sending at once.
    std::size_t body_size() {
        return body_size_ != 0 ? body_size_ : (body_size_ = choose_body_size());
    }
    void on_link_changed() noexcept { body_size_ = 0; }

    void send(Draft& draft, wire::Header header) {
        header.window = member_.window;
        header.source = window_.rank;
        if (header.subject == wire::Subject::requests) {
            header.sequence = requests_sent_++;
        } else if (header.subject < wire::Subject::ping) {
            header.sequence = answers_sent_++;
        }
        window_.engine.outbox().send(draft, header);
    }

    /// Sends a short message whose body is `first`, then `second`.
    void tell(const wire::Header& header, ByteView first = {}, ByteView second = {}) {
        Draft draft;
        draft.open(link(), first.size() + second.size(), first.size() + second.size());
        std::copy(first.begin(), first.end(), draft.claim(first.size()));
        std::copy(second.begin(), second.end(), draft.claim(second.size()));
        send(draft, header);
    }

private:
    std::size_t choose_body_size() {
        const btl::Capabilities& transport = link().capabilities();
        // Within a node a message costs little, and smaller ones keep both cores copying at once.
        const std::size_t useful =
            transport.node_local ? std::size_t{8} << 10U : wire::max_run_bytes;
        const std::size_t size =
            std::min(transport.max_message - sizeof(wire::Header), useful + 64);
        return size / wire::alignment * wire::alignment;
    }

    WindowState& window_;
    const Member& member_;
    int peer_;
    std::size_t body_size_ = 0;
    std::uint32_t requests_sent_ = 0;
    std::uint32_t answers_sent_ = 0;
};

/// Puts one lane's arriving messages back in order, and holds them while the lane is stalled.
/// `handle(message)` returns false to stall it, and will be given the same message again.
class Lane {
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
