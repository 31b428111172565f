// How a connection begins.
//
// Both ends do the same: whoever is called ties its queue pairs to the caller's, and answers unless
// the other is connected already. So it doesn't matter who calls first, whether both do, or whether
// a context calls itself. An end that is waiting to post repeats its datagram. Generations tell one
// connection's datagrams from another's, and one generation is never tied to two of the peer's.

#include <algorithm>
#include <cerrno>

#include "btl_verbs/connection/endpoint.hpp"
#include "opal/log.hpp"

namespace farside::btl::verbs {
namespace {

using namespace std::chrono_literals;
using Stage = Handshake::Stage;

constexpr Failure peer_left{Status::peer_failed, ECONNRESET, "the peer closed the connection"};
constexpr Failure no_answer{Status::unreachable, ETIMEDOUT,
                            "the peer did not answer within btl_verbs_connect_timeout"};

}  // namespace

template <class Step>
bool Endpoint::set_up(Step step) noexcept {
    try {
        step();
        return true;
    } catch (const Error& error) {
        // A Failure has no room for the cure.
        attempt([&] {
            warn(concat("verbs: cannot connect ", shared_.device->name, " to a peer:\n",
                        error.what()));
        });
        on_broken({error.status(), 0, "the connection could not be set up"});
    } catch (const std::exception&) {
        on_broken({Status::no_memory, ENOMEM, "no memory for a connection"});
    }
    return false;
}

std::shared_ptr<ibv_ah> Endpoint::find_route() const {
    ibv_ah_attr route = shared_.device->route_to(peer_);
    return own(ibv_create_ah(shared_.domain.get(), &route),
               "find a route (btl_verbs_if_include and btl_verbs_gid_index choose the network)");
}

void Endpoint::take_queue_pairs() noexcept {
    const bool has_them = set_up([&] {
        if (generation_ == 0 && !call_) {
            explain(Topic::btl, "verbs: ", shared_.device->name, " calls queue pair ",
                    peer_.datagram_queue, " of a peer, which answers when it makes progress");
        }
        route_ = find_route();
        connection_ = std::make_unique<Connection>(shared_, static_cast<ConnectionListener&>(*this),
                                                   peer_, counts_);
    });
    if (!has_them) {
        route_.reset();
        shared_.manager.remove_holder(*this);
        return;
    }
    ++generation_;
    enter(State::calling);
    if (const std::unique_ptr<Handshake> call = std::move(call_)) listen_to(*call);
    send_handshake();
    next_handshake_ = state_since_ + 2ms;
    if (wanted_since_) defer_work();
}

void Endpoint::listen_to(const Handshake& handshake) noexcept {
    tied_generation_ = handshake.generation;
    if (set_up([&] { connection_->connect(handshake); })) enter(State::listening);
}

void Endpoint::on_handshake(const Handshake& handshake) noexcept {
    if (handshake.stage >= Stage::gone) {
        if (failure_) return;
        peer_has_all_messages_ = handshake.messages_received == counts_.sent;
        on_broken(peer_left);
        return;
    }
    const bool needs_answer =
        handshake.stage == Stage::calling || handshake.stage == Stage::listening;
    if (handshake.generation < peers_generation_) return;
    if (handshake.generation > peers_generation_ && !failure_) on_newer_generation(handshake);

    // A call that we have tied queue pairs to before is a repetition, or a late copy.
    const bool is_call =
        handshake.stage == Stage::calling && handshake.generation != tied_generation_;
    const bool is_tied_to_us =
        handshake.stage > Stage::calling && handshake.receivers_generation == generation_;
    if (state_ == State::calling && (is_call || is_tied_to_us)) {
        listen_to(handshake);
    } else if (is_call && !failure_) {
        if (!call_) call_.reset(new (std::nothrow) Handshake(handshake));
        return update_waiting();
    }
    if (state_ == State::listening && is_tied_to_us) enter(State::connected);
    if (needs_answer) send_handshake();
}

/// The peer has given up whatever it had for us before.
void Endpoint::on_newer_generation(const Handshake& handshake) noexcept {
    peers_generation_ = handshake.generation;
    call_.reset();
    switch (state_) {
        case State::waiting: return update_waiting();
        case State::listening: return release_queue_pairs();  // its call was cut short
        case State::connected: on_broken(peer_left); return;
        case State::closing: return connection_->on_peer_released(handshake.messages_sent);
        default: return;
    }
}

void Endpoint::send_handshake() noexcept {
    Handshake handshake{.secret = peer_.secret,
                        .sender = shared_.address,
                        .flags = {},
                        .generation = generation_,
                        .receivers_generation = tied_generation_,
                        .messages_sent = counts_.sent,
                        .messages_received = counts_.received};
    if (failure_) {
        handshake.stage = Stage::gone;
    } else if (connection_) {
        handshake.stage = state_ == State::calling     ? Stage::calling
                          : state_ == State::listening ? Stage::listening
                                                       : Stage::connected;
        connection_->describe(handshake);
    }
    try {
        const int error =
            shared_.datagrams.send(route_ ? route_ : find_route(), peer_.datagram_queue, handshake);
        if (error != 0) on_broken(failure_of_call(error));
    } catch (const std::exception&) {
        return;  // as if the datagram were lost
    }
}

void Endpoint::repeat_handshake() noexcept {
    const bool is_needed = wanted_since_ || leaving_since_;
    if (!is_needed || (state_ != State::calling && state_ != State::listening)) return;
    defer_work();
    const Clock::time_point now = Clock::now();
    if (now < next_handshake_) return;

    const std::chrono::seconds limit = shared_.settings.connect_timeout;
    // A call that nothing would end lasts only while posts are being retried.
    if (!std::exchange(was_refused_, false) && limit == 0s) wanted_since_.reset();
    if (wanted_since_ && limit > 0s && now - *wanted_since_ >= limit) {
        on_broken(no_answer);
        schedule_report();
        return;
    }
    send_handshake();
    // The jitter keeps many callers of one peer from overflowing its queue in step.
    const std::chrono::microseconds jitter(shared_.address.secret % 2048);
    next_handshake_ =
        now + jitter + std::clamp<Clock::duration>((now - state_since_) / 2, 2ms, 250ms);
}

void Endpoint::say_goodbye() noexcept {
    if (route_ || was_connected_ || call_) {
        if (!std::exchange(failure_, peer_left)) send_handshake();
    }
}

void Endpoint::ring() noexcept {
    if (!route_ || peer_.bell_queue == 0) return;
    std::ignore = shared_.datagrams.send(route_, peer_.bell_queue,
                                         {.secret = peer_.secret, .sender = {}, .flags = {}});
}

}  // namespace farside::btl::verbs
