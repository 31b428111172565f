#pragma once

#include "osc_rdma/message/channel.hpp"
#include "osc_rdma/message/notes.hpp"
#include "osc_rdma/message/origin.hpp"
#include "osc_rdma/message/server.hpp"
#include "osc_rdma/remote/crossover.hpp"
#include "osc_rdma/remote/leases.hpp"
#include "osc_rdma/remote/rdma.hpp"

namespace farside::osc {

/// Everything that passes over a transport between this rank and one other, for one window.
/// It exists only once something does.
class Conversation final : private Chore, NonMovable {
public:
    Conversation(Switchboard& board, const Members& members, OwnMemory& memory, int peer) noexcept
        : channel(board, members, peer),
          leases(channel, memory),
          board_(board),
          own_control_(memory.control()),
          server_(channel, memory) {}
    ~Conversation() { channel.engine().cancel(*this); }

    /// The one choice between RDMA and messages, for a put or get of `size` bytes. Within a node,
    /// issue() refines it by timings.
    [[nodiscard]] bool prefers_rdma(wire::Action action, std::size_t size) {
        // A message that is going anyway carries a small operation for free.
        const bool is_small = size < rdma_from_;
        return !(is_small && (!lone_rdma_ || origin.has_batch())) && consider_rdma(action, size);
    }

    /// Sends the operation by RDMA or by messages, and says which. `peers_locks` are the peer's
    /// accumulate locks, if an atomic read may go by them.
    Path issue(const Operation& operation, std::optional<int> notify, Request* request,
               std::optional<AccumulateLocks> peers_locks);
    /// Whether all that was issued is complete, and its errors have been reported.
    [[nodiscard]] bool is_settled() const noexcept {
        return !origin.dirty() && !rdma.busy() && !has_error();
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
    /// Rouses the peer's progress thread if an answer is due: the peer may have gone off to compute
    /// while that thread, which saw it polling, stands aside.
    void ring_if_owed() {
        if (origin.awaits_reply() || rdma.busy()) btl::Port::ring(channel.link().peer());
    }
    void ping();
    /// Whether the peer has said that it has freed the window.
    [[nodiscard]] bool has_left() const noexcept { return absences_ != 0; }
    /// Pings a peer that is needed and silent, and after a peer timeout of that gives up on it,
    /// unless it is known to be alive.
    void tick(bool lock_contended);
    /// Fails what is unfinished, and tells the peer. Returns whether any request failed.
    bool break_off(Status status) noexcept;

    Channel channel;
    Origin origin{channel};
    Leases leases;
    Rdma rdma{channel, origin, leases};
    Notes notes{channel};
    bool listed = false;  ///< by the window's Flusher
    /// The last synchronisation wanted only local completion, so the next probably will.
    bool completes_locally = false;
    bool awaits_lock = false;  ///< some thread does, and so no operation is behind the request

private:
    bool attend() noexcept override;
    bool consider_rdma(wire::Action action, std::size_t size);
    bool try_rdma(const Operation& operation, std::optional<int> notify, Request* request,
                  std::optional<AccumulateLocks> peers_locks);
    void await_messages();
    bool try_transfer_and_wait(const Operation& operation);
    void answer_ping();
    bool serve(ByteView message);
    bool take_answer(ByteView message);
    [[noreturn]] void raise_first_error();

    Switchboard& board_;
    ControlBlock& own_control_;
    Server server_;
    // What the link is known to offer, once consider_rdma() has asked.
    std::size_t rdma_from_ = 0;
    bool lone_rdma_ = true;  ///< for small operations that aren't part of a burst
    bool may_time_ = false;
    std::unique_ptr<Crossover> crossover_;
    Lane requests_;
    Lane answers_;

    std::uint64_t notify_queries_ = 0;
    std::uint64_t notify_answers_ = 0;
    int notify_count_ = 0;

    bool watched_ = false;  ///< since the last tick
    bool heard_ = false;    ///< likewise
    unsigned silent_ticks_ = 0;
    unsigned absences_ = 0;  ///< pings that it has answered in that way
};

}  // namespace farside::osc
