#pragma once

#include <memory>
#include <optional>

#include "btl_verbs/connection/connection.hpp"

namespace farside::btl::verbs {

/// All that a context keeps for one peer. It has a Connection only while one is needed, and the
/// manager lets it. The states are in endpoint.cpp, and the datagrams in handshake.cpp.
class Endpoint final : public btl::Endpoint, ConnectionListener {
    OBJ_CLASS(Endpoint, btl::Endpoint);

public:
    Endpoint(SharedState& shared, const Address& peer) noexcept : shared_(shared), peer_(peer) {}

    /// Null if nothing may be posted now; refuse_post() is then the answer.
    [[nodiscard]] Connection* open_connection() const noexcept {
        return state_ == State::connected ? connection_.get() : nullptr;
    }
    /// Asks for a connection, and says `try_again`; or says `failed`, and failure() says why.
    Posted refuse_post() noexcept;
    [[nodiscard]] const Failure& failure() const noexcept { return failure_; }
    /// As Context's.
    [[nodiscard]] bool is_alive() noexcept;
    void ring() noexcept;

    void on_handshake(const Handshake& handshake) noexcept;
    /// Ends all traffic for good. The receiver hears of it only if that affects the caller's work,
    /// so a peer that has finished may simply leave.
    Failure on_broken(const Failure& cause) noexcept override;
    /// Spares the peer a wait for answers that won't come, if the datagram arrives.
    void say_goodbye() noexcept;

    /// For one taken from SharedState::with_deferred_work, which it joins again if any is left.
    /// Returns how many failures it reported.
    unsigned do_deferred_work() noexcept;

    // For the ConnectionManager. The last four are for one that holds queue pairs.
    [[nodiscard]] bool waits_to_call() const noexcept {
        return state_ == State::waiting && wanted_since_;
    }
    [[nodiscard]] bool waits_to_answer() const noexcept {
        return state_ == State::waiting && call_;
    }
    void take_queue_pairs() noexcept;
    [[nodiscard]] std::uint64_t last_use() const noexcept { return connection_->last_use(); }
    [[nodiscard]] std::optional<Clock::time_point> leaving_since() const noexcept {
        return leaving_since_;
    }
    [[nodiscard]] bool has_had_its_time(Clock::time_point now) const noexcept;
    /// Gives up its queue pairs as soon as that is safe.
    void yield(Clock::time_point now) noexcept;

private:
    enum class State : std::uint8_t {
        idle,
        waiting,    ///< for queue pairs
        calling,    ///< the peer can't send yet, so the queue pairs may be taken away at once
        listening,  ///< it may be sending, so from here on only a close frees them
        connected,
        closing,
        draining,  ///< closed or broken, and waiting for the last completions
    };
    enum class Report : std::uint8_t { none, due, made };

    void defer_work() noexcept override { shared_.with_deferred_work.push(deferred_place_); }
    void on_first_frame() noexcept override;
    Failure on_lost(Purpose purpose, const Failure& failure) noexcept override;

    void enter(State state) noexcept;
    void update_waiting() noexcept;
    void release_queue_pairs() noexcept;
    void close_when_due() noexcept;
    void schedule_report() noexcept;

    template <class Step>
    bool set_up(Step step) noexcept;
    [[nodiscard]] std::shared_ptr<ibv_ah> find_route() const;
    void on_newer_generation(const Handshake& handshake) noexcept;
    void listen_to(const Handshake& handshake) noexcept;
    void send_handshake() noexcept;
    void repeat_handshake() noexcept;

    SharedState& shared_;
    Address peer_;
    State state_ = State::idle;
    Report report_ = Report::none;
    bool was_refused_ = false;            ///< a post, since the last datagram
    bool is_owed_a_post_ = false;         ///< this end asked for the connection
    bool was_connected_ = false;          ///< ever
    bool peer_has_all_messages_ = false;  ///< it said so when it left
    std::uint8_t unanswered_calls_ = 0;   ///< lately; each doubles the time that the next one has
    std::unique_ptr<Connection> connection_;
    std::shared_ptr<ibv_ah> route_;  ///< for datagrams, while there is a connection
    MessageCounts counts_;
    Failure failure_;

    std::uint64_t generation_ = 0;
    std::uint64_t peers_generation_ = 0;  ///< the latest that it has told of
    std::uint64_t tied_generation_ = 0;   ///< the peer's, when we last tied queue pairs to its
    std::unique_ptr<Handshake> call_;  ///< the peer's, until there are queue pairs to answer with
    std::optional<Clock::time_point> wanted_since_;  ///< set while posts wait for a connection
    std::optional<Clock::time_point> leaving_since_;
    Clock::time_point state_since_;
    std::uint64_t state_since_poll_ = 0;
    Clock::time_point next_handshake_;

    EndpointQueue::Place deferred_place_{this};
    EndpointQueue::Place call_place_{this};
    EndpointQueue::Place answer_place_{this};
};

}  // namespace farside::btl::verbs
