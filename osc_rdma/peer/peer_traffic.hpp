#pragma once

#include "osc_rdma/message/channel.hpp"
#include "osc_rdma/message/notes.hpp"
#include "osc_rdma/message/origin.hpp"
#include "osc_rdma/message/server.hpp"
#include "osc_rdma/remote/adapter_lock.hpp"
#include "osc_rdma/remote/rdma.hpp"

namespace farside::osc {

/// The part of a WindowPeer for all that passes over a transport between this rank and that one.
class PeerTraffic final : private DeferredWork, NonMovable {
public:
    PeerTraffic(Dispatcher& dispatcher, WindowPeer& peer, Link& link, OwnMemory& memory) noexcept
        : channel(dispatcher, peer.rank, link),
          keys(channel, memory),
          dispatcher_(dispatcher),
          peer_(peer),
          memory_(memory),
          server_(channel, memory) {}
    ~PeerTraffic() { channel.engine().cancel(*this); }

    /// Looks the choice up in the link's table. `is_active`: the epoch is a fence's or a start's.
    [[nodiscard]] bool prefers_rdma(Direction direction, std::size_t size, bool is_active) const;
    /// Sends the operation by RDMA or by messages, and says which.
    Path issue(const Operation& operation, std::optional<int> notify, Request* request,
               bool is_active);

    /// Whether all that was issued is complete.
    [[nodiscard]] bool is_idle() const noexcept { return !origin.dirty() && !rdma.busy(); }
    /// For the end of a wait for completion, which covered the transfers up to `transfers`. The
    /// program may take those for done, so nothing later may overtake them.
    void note_synchronisation(Rdma::Mark transfers) noexcept {
        if (trial_ || !rdma.reached(transfers)) [[unlikely]]
            follow_synchronisation(transfers);
    }
    /// Waits for such transfers. Every operation that isn't appended starts with this.
    void await_earlier_transfers();

    void receive(ByteView message);
    /// Asks the peer how many notification counters it has, and waits for the answer.
    int ask_notify_count();

    void watch() noexcept { watched_ = true; }
    /// Rouses the peer's progress thread if an answer is due: the peer may have gone off to compute
    /// while that thread, which saw it polling, stands aside.
    void ring_if_owed();
    void ping();
    /// Whether the peer has said that it has freed the window.
    [[nodiscard]] bool has_left() const noexcept { return absences_ != 0; }
    /// Pings a peer that is needed and silent, and after a peer timeout of that gives up on it,
    /// unless it is known to be alive.
    void tick(bool lock_contended);
    /// Fails what is unfinished, and tells the peer. Returns whether any request failed.
    bool abort(Status status) noexcept;

    Channel channel;
    Origin origin{channel};
    RemoteKeyCache keys;
    Rdma rdma{channel, origin, keys};
    AdapterLock adapter_lock{channel, rdma};
    Notes notes{channel};
    bool listed = false;  ///< by the window's Flusher
    /// The last synchronisation wanted only local completion, so the next probably will.
    bool completes_locally = false;
    bool awaits_lock = false;  ///< some thread does, and so no operation is behind the request

private:
    bool run_deferred() noexcept override;
    bool choose_rdma(const Operation& operation, bool is_plain, bool is_active);
    bool try_rdma(const Operation& operation, std::optional<int> notify, Request* request);
    bool try_ipc(const Operation& operation);  // device/ipc.cpp
    bool try_transfer_and_wait(const Operation& operation);
    void follow_synchronisation(Rdma::Mark transfers) noexcept;
    void end_trial() noexcept;
    void answer_ping();
    bool serve(ByteView message);
    bool take_answer(ByteView message);

    Dispatcher& dispatcher_;
    WindowPeer& peer_;
    const OwnMemory& memory_;
    Server server_;
    ReorderBuffer requests_;
    ReorderBuffer answers_;
    std::optional<ProtocolTable::Trial> trial_;
    Rdma::Mark earlier_transfers_ = 0;

    std::uint64_t notify_queries_ = 0;
    std::uint64_t notify_answers_ = 0;
    int notify_count_ = 0;

    bool watched_ = false;  ///< since the last tick
    bool heard_ = false;    ///< likewise
    unsigned silent_ticks_ = 0;
    unsigned absences_ = 0;  ///< pings that it has answered in that way
};

}  // namespace farside::osc
