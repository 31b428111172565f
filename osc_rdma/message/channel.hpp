#pragma once

#include <algorithm>
#include <map>

#include "osc_rdma/message/draft.hpp"
#include "osc_rdma/message/wire.hpp"
#include "osc_rdma/switchboard.hpp"

namespace farside::osc {

/// Addresses and numbers one window's messages to one rank, and waits for that rank.
class Channel {
public:
    Channel(Switchboard& board, const Members& members, int peer) noexcept
        : board_(board),
          address_(members.address(peer)),
          self_(members.self()),
          peer_(peer),
          dynamic_(members.dynamic()) {}

    [[nodiscard]] Switchboard& board() const noexcept { return board_; }
    [[nodiscard]] Engine& engine() const noexcept { return board_.engine(); }
    [[nodiscard]] int peer() const noexcept { return peer_; }
    [[nodiscard]] bool dynamic() const noexcept { return dynamic_; }
    [[nodiscard]] Link& link() const noexcept { return *address_.link; }
    template <class Done>
    void wait_until(Done&& done) {
        board_.wait_for(peer_, done);
    }

    /// Opens a draft with room for `size` bytes at least.
    void open(Draft& draft, std::size_t size) { draft.open(link(), size, body_size()); }
    /// The largest body that is worth sending at once.
    std::size_t body_size() {
        return body_size_ != 0 ? body_size_ : (body_size_ = choose_body_size());
    }
    void on_link_changed() noexcept { body_size_ = 0; }

    void send(Draft& draft, wire::Header header) {
        header.window = address_.window;
        header.source = self_;
        if (header.subject == wire::Subject::requests) {
            header.sequence = requests_sent_++;
        } else if (header.subject < wire::Subject::ping) {
            header.sequence = answers_sent_++;
        }
        engine().stir();
        draft.send(header);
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

    Switchboard& board_;
    const Members::Address& address_;
    int self_;
    int peer_;
    bool dynamic_;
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
