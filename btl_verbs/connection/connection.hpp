#pragma once

#include <memory>
#include <optional>

#include "btl_verbs/connection/eager_ring.hpp"
#include "btl_verbs/connection/shared_state.hpp"

namespace farside::btl::verbs {

class ConnectionListener {
public:
    /// As SendListener's.
    virtual Failure on_broken(const Failure& cause) noexcept = 0;
    /// A message or a transfer has failed. Returns what to tell its holder.
    virtual Failure on_lost(Purpose purpose, const Failure& failure) noexcept = 0;
    /// The connection has control frames to send, or a FIN has come.
    virtual void defer_work() noexcept = 0;
    /// The first frame has come, so the peer is connected.
    virtual void on_first_frame() noexcept = 0;

protected:
    ~ConnectionListener() = default;
};

struct MessageCounts {
    std::uint64_t sent = 0;
    std::uint64_t received = 0;
};

/// The queue pairs that an endpoint holds for a time, and the traffic on them: messages with their
/// credits, and transfers. Nothing of it survives a close but the `counts`.
class Connection final : SendListener, Outgoing, NonMovable {
public:
    /// Needs a free queue pair. It takes three more if both ends like, and they can be had.
    Connection(SharedState& shared, ConnectionListener& listener, const Address& peer,
               MessageCounts& counts);
    ~Connection();

    /// Fills in what the peer needs for connect().
    void describe(Handshake& handshake) const noexcept;
    void connect(const Handshake& peer);

    // As Context's, with checked arguments. They never say `failed`.
    Posted send(SendFragment& fragment) noexcept;
    Posted put(LocalSpan from, RemoteAddress to, Completion& done) noexcept;
    Posted get(LocalSpan to, RemoteAddress from, Completion& done) noexcept;
    Posted atomic(const Atomic& operation, RemoteAddress word, std::uint64_t& result,
                  Completion& done) noexcept;

    void on_frame(std::size_t size_class, ByteView frame) noexcept;
    Failure on_broken(const Failure& cause) noexcept override;
    /// Returns credits and offers a ring, if either is due.
    void send_due_control_frame() noexcept;
    /// Makes sure that a request is out, which will fail if the peer's adapter doesn't answer.
    void keep_alive() noexcept;

    /// By SharedState::uses. The peer's puts and gets go unseen.
    [[nodiscard]] std::uint64_t last_use() const noexcept { return last_use_; }
    [[nodiscard]] bool has_posted() const noexcept { return has_posted_; }

    // For those in SharedState::with_ring.
    unsigned poll_ring() noexcept;
    /// Works towards a ring in which nothing can arrive, and says what sleep it allows so far.
    [[nodiscard]] Sleep close_ring() noexcept;

    // The end, in closing.cpp.
    [[nodiscard]] bool peer_has_finished() const noexcept { return peers_last_count_.has_value(); }
    /// The peer has given up its queue pairs, which it does only once it has our FIN.
    void on_peer_released(std::uint64_t messages_sent) noexcept;
    /// Takes a step towards a close, after the last post. Returns whether neither end has anything
    /// more to send or to receive.
    [[nodiscard]] bool try_to_close() noexcept;
    /// Makes all that is posted end soon.
    void halt() noexcept;
    /// After a close or halt(): whether the adapter has nothing more to report. Calls back.
    [[nodiscard]] bool try_to_drain(const Failure& failure) noexcept;

private:
    enum class Fin : std::uint8_t { none, due, sent, delivered };

    [[nodiscard]] bool has_one_queue_pair() const noexcept { return !queues_[small_class]; }
    [[nodiscard]] QueuePair& queue_for(std::size_t size_class) const noexcept {
        return *queues_[has_one_queue_pair() ? rdma_queue : size_class];
    }
    [[nodiscard]] bool is_open() const noexcept { return fin_ == Fin::none && !is_halted_; }
    [[nodiscard]] bool is_drained() const noexcept;
    Failure on_retired(Purpose purpose, const Failure& failure) noexcept override;
    /// Of the FIN.
    void finish(const Failure& failure) noexcept override;

    template <class Item>
    Item* take_for_transfer(Pool<Item>& pool) noexcept;
    void count_post() noexcept;
    void accept(std::size_t credit, ByteView frame) noexcept;
    void notice_small_message() noexcept;
    [[nodiscard]] bool owes_control_frame() const noexcept;

    SharedState& shared_;
    ConnectionListener& listener_;
    MessageCounts& counts_;
    std::uint64_t peers_secret_;
    std::uint64_t last_use_;
    Credits credits_{};  ///< what we may send
    Credits owed_{};     ///< what we have consumed and not yet returned
    bool has_posted_ = false;
    bool has_received_ = false;
    bool owes_ring_offer_ = false;

    std::uint32_t first_packet_;
    BlockLease flags_;
    RemoteSpan peers_flags_;
    std::array<QueuePairPool::Lease, queue_pairs> queues_;
    std::array<std::size_t, size_classes> reserved_buffers_{};

    std::optional<RingWriter> ring_writer_;
    std::unique_ptr<RingReader> ring_reader_;
    std::size_t streak_ = 0;          ///< small messages received since the context last slept
    std::uint64_t streak_sleep_ = 0;  ///< SharedState::sleeps when the streak began

    Fin fin_ = Fin::none;
    bool is_halted_ = false;
    ControlFragment* fin_fragment_ = nullptr;
    std::optional<std::uint64_t> peers_last_count_;  ///< of the messages that it has sent
    std::optional<std::uint64_t> drained_at_;        ///< a CompletionQueue::mark()
};

}  // namespace farside::btl::verbs
