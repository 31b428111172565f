#pragma once

#include "osc_rdma/channel.hpp"
#include "osc_rdma/leases.hpp"
#include "osc_rdma/origin.hpp"
#include "osc_rdma/rdma.hpp"
#include "osc_rdma/server.hpp"

namespace farside::osc {

/// Everything that passes over a transport between this rank and one other, for one window.
/// It exists only once something does.
class Conversation final : private Chore {
public:
    Conversation(WindowState& window, int peer) noexcept : channel(window, peer), window_(window) {}
    Conversation(const Conversation&) = delete;
    Conversation& operator=(const Conversation&) = delete;
    ~Conversation() { window_.engine.cancel(*this); }

    /// Sends the operation by RDMA or by messages, and says which.
    Path issue(const Operation& operation, std::optional<int> notify, Request* request) {
        if (!operation.accumulates()) {
            if (notify ? transfer_and_notify(operation, *notify)
                       : rdma.try_transfer(operation, request)) {
                return Path::rdma;
            }
        }
        if (operation.action == wire::Action::get_accumulate && operation.op == Op::no_op &&
            !notify && try_snapshot(operation))
            return Path::rdma;
        origin.issue(operation, notify, request);
        return Path::message;
    }

    void receive(ByteView message);

    /// Asks the peer how many notification counters it has, and waits for the answer.
    int ask_notify_count();

    /// Throws the first error that no request or earlier synchronisation has reported.
    void raise_error() {
        if (has_error()) [[unlikely]]
            raise_first_error();
    }
    [[nodiscard]] bool has_error() const noexcept {
        return origin.error != Status::ok || rdma.failure;
    }

    void watch() noexcept { watched_ = true; }
    /// Pings a peer that is needed and silent, and gives up on it after a peer timeout of that.
    void tick(bool lock_contended);
    /// Fails what is unfinished, and tells the peer. Returns whether any request failed.
    bool break_off(Status status) noexcept;

    Channel channel;
    Origin origin{channel};
    Leases leases{channel};
    Rdma rdma{channel, origin, leases};
    bool listed = false;  ///< by the window's Flusher

private:
    bool attend() noexcept override;
    bool try_snapshot(const Operation& operation);
    bool transfer_and_notify(const Operation& operation, int index);
    bool serve(ByteView message);
    bool take_answer(ByteView message);
    [[noreturn]] void raise_first_error();

    WindowState& window_;
    Server server_{channel};
    Lane requests_;
    Lane answers_;

    std::uint64_t notify_queries_ = 0;
    std::uint64_t notify_answers_ = 0;
    int notify_count_ = 0;

    bool watched_ = false;  ///< since the last tick
    bool heard_ = false;    ///< likewise
    unsigned silent_ticks_ = 0;
};

}  // namespace farside::osc
