#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "btl_verbs/connection/eager_ring.hpp"
#include "btl_verbs/connection/shared_state.hpp"
#include "btl_verbs/queue/queue_pair.hpp"

namespace farside::btl::verbs {

/// All that a context has for one peer. Until either end posts something, that is this object
/// alone. Setting up and failing are in handshake.cpp; the traffic is in connection.cpp.
class Connection final : public Endpoint, private SendListener {
    OBJ_CLASS(Connection, Endpoint);

public:
    Connection(SharedState& shared, const Address& peer) noexcept : shared_(shared), peer_(peer) {}

    [[nodiscard]] const Failure& failure() const noexcept { return failure_; }

    // As Context's, with checked arguments. After `failed`, failure() says why.
    Posted send(SendFragment& fragment) noexcept;
    Posted put(LocalSpan from, RemoteAddress to, Completion& done) noexcept;
    Posted get(LocalSpan to, RemoteAddress from, Completion& done) noexcept;
    Posted atomic(const Atomic& operation, RemoteAddress word, std::uint64_t& result,
                  Completion& done) noexcept;

    void on_handshake(const Handshake& handshake) noexcept;
    void on_frame(std::size_t size_class, ByteView frame) noexcept;
    /// Ends the connection. The receiver hears of it only if that affects the caller's work, so a
    /// peer that has finished may simply leave.
    const Failure& on_broken(const Failure& cause) noexcept override;
    /// Spares the peer a wait for acknowledgements that won't come, if the datagram arrives.
    void say_goodbye() noexcept;

    /// For one taken from SharedState::with_deferred_work, which it joins again if any are left.
    /// Returns how many failures it reported.
    unsigned do_deferred_work() noexcept;

    // For those in SharedState::with_ring.
    unsigned poll_ring() noexcept;
    /// Works towards a ring in which nothing can arrive, and says what sleep it allows so far.
    [[nodiscard]] Sleep close_ring() noexcept;

private:
    using Clock = std::chrono::steady_clock;
    using Stage = Handshake::Stage;
    enum class Report : std::uint8_t { none, due, made };

    [[nodiscard]] bool has_one_queue_pair() const noexcept {
        return (shared_.address.one_queue_pair | peer_.one_queue_pair) != 0;
    }
    [[nodiscard]] QueuePair& queue_for(std::size_t size_class) const noexcept {
        return *queues_[has_one_queue_pair() ? rdma_queue : size_class];
    }
    /// Whether one may post. If not, starts the handshake, and refusal() is the answer.
    [[nodiscard]] bool is_usable() noexcept { return stage_ == Stage::connected || call(); }
    [[nodiscard]] Posted refusal() noexcept;
    bool call() noexcept;
    template <class Step>
    void set_up(Step step) noexcept;
    void create_queues();
    void send_handshake() noexcept;
    void repeat_handshake() noexcept;
    void defer_work() noexcept;
    void schedule_report() noexcept;
    Failure on_retired(Purpose purpose, const Failure& failure) noexcept override;

    template <class Item, class... Arguments>
    Posted transfer(Pool<Item>& pool, Arguments&&... arguments) noexcept;
    Posted account_for(Posted posted) noexcept;
    void accept(std::size_t credit, ByteView frame) noexcept;
    void notice_small_message() noexcept;
    [[nodiscard]] bool owes_control_frame() const noexcept;
    void send_control_frame() noexcept;

    SharedState& shared_;
    Address peer_;
    Stage stage_ = Stage::calling;
    Credits credits_{};  ///< what we may send
    Credits owed_{};     ///< what we have consumed and not yet returned
    bool has_deferred_work_ = false;
    bool owes_ring_offer_ = false;
    std::uint64_t messages_sent_ = 0;
    std::uint64_t messages_received_ = 0;

    Handle<ibv_ah> route_;  ///< for handshakes
    const ExposedBlock* flags_ = nullptr;
    RemoteSpan peers_flags_;
    std::array<std::unique_ptr<QueuePair>, queue_pairs> queues_;

    std::optional<RingWriter> ring_writer_;
    std::unique_ptr<RingReader> ring_reader_;
    std::size_t streak_ = 0;          ///< small messages received since the context last slept
    std::uint64_t streak_sleep_ = 0;  ///< SharedState::sleeps when the streak began

    std::uint32_t first_packet_ = 0;
    std::optional<Clock::time_point> called_at_;  ///< set once we need the handshake ourselves
    bool wanted_ = false;  ///< a post has been refused since the last handshake
    Clock::time_point next_handshake_;
    Failure failure_;
    Report report_ = Report::none;
    bool peer_has_all_messages_ = false;  ///< it said so when it left
};

}  // namespace farside::btl::verbs
