// When an endpoint gets a connection, gives it up, and fails.

#include "btl_verbs/connection/endpoint.hpp"

#include "btl_verbs/events.hpp"

namespace farside::btl::verbs {
namespace {

using namespace std::chrono_literals;

/// Time for a reply to use the connection that its request came by.
constexpr Clock::duration shortest_connection = 1ms;
/// How long a close waits for the post that the connection was made for to be repeated.
constexpr Clock::duration patience_with_a_post = 10ms;
constexpr Clock::duration shortest_call = 2ms;
constexpr std::uint8_t most_doublings = 8;

}  // namespace

Posted Endpoint::refuse_post() noexcept {
    was_refused_ = true;
    if (!failure_ && !wanted_since_) {
        wanted_since_ = Clock::now();
        update_waiting();
        repeat_handshake();
    }
    if (!failure_) return Posted::try_again;
    schedule_report();
    return Posted::failed;
}

/// Without a connection nothing answers for a stopped peer, so only our own port can be checked.
bool Endpoint::is_alive() noexcept {
    if (failure_) return false;
    if (state_ != State::connected && state_ != State::closing) return shared_.device->is_active();
    connection_->keep_alive();
    return true;
}

void Endpoint::enter(State state) noexcept {
    if (state_ == State::waiting) shared_.manager.remove_waiter();
    if (state == State::waiting) shared_.manager.add_waiter();
    state_ = state;
    state_since_ = Clock::now();
    state_since_poll_ = shared_.polls;
    if (state == State::connected) {
        is_owed_a_post_ = std::exchange(wanted_since_, std::nullopt).has_value();
        was_connected_ = true;
        unanswered_calls_ /= 2;
        if (leaving_since_) defer_work();
    } else if (state > State::connected) {
        if (!leaving_since_) leaving_since_ = state_since_;
        defer_work();
    }
}

/// For an endpoint without a connection, after a change in whether either end wants one.
void Endpoint::update_waiting() noexcept {
    if (state_ > State::waiting) return;
    const bool is_wanted = !failure_ && (wanted_since_ || call_);
    enter(is_wanted ? State::waiting : State::idle);
    if (!is_wanted) return;
    if (wanted_since_) shared_.manager.queue_to_call(call_place_);
    if (call_) shared_.manager.queue_to_answer(answer_place_);
    shared_.manager.grant();
}

// Ends that call each other in a circle hold what the others wait for, so a call may be cut short.
// Its time varies, so that they don't all give way at once, and grows until it spans a round trip.
bool Endpoint::has_had_its_time(Clock::time_point now) const noexcept {
    if (state_ != State::calling) return now - state_since_ >= shortest_connection;
    const Clock::duration least = shortest_call * (1U << unanswered_calls_);
    const auto sixteenths =
        static_cast<int>((shared_.address.secret + generation_) * 0x9E3779B97F4A7C15U >> 60U);
    return now - state_since_ >= least + least * sixteenths / 16;
}

void Endpoint::yield(Clock::time_point now) noexcept {
    if (state_ == State::calling) {
        if (unanswered_calls_ < most_doublings) ++unanswered_calls_;
        release_queue_pairs();
        return;
    }
    leaving_since_ = now;
    state_ == State::connected ? close_when_due() : defer_work();
}

/// Each connection carries at least one post of whoever asked for it, or nobody might get anywhere.
void Endpoint::close_when_due() noexcept {
    if (!leaving_since_ && !connection_->peer_has_finished()) return;
    const bool waits_for_post = is_owed_a_post_ && !connection_->has_posted() &&
                                (shared_.polls < state_since_poll_ + 2 ||
                                 Clock::now() - state_since_ < patience_with_a_post);
    waits_for_post ? defer_work() : enter(State::closing);
}

void Endpoint::release_queue_pairs() noexcept {
    connection_.reset();
    shared_.manager.remove_holder(*this);
    leaving_since_.reset();
    ++generation_;
    enter(State::idle);
    if (!failure_) send_handshake();
    route_.reset();
    update_waiting();
}

void Endpoint::on_first_frame() noexcept {
    // The peer sends only once it is connected; its datagram to that effect may have been lost.
    if (state_ == State::listening) enter(State::connected);
}

Failure Endpoint::on_broken(const Failure& cause) noexcept {
    if (failure_) return failure_;
    report_events(shared_.device->adapter());
    failure_ = cause;
    call_.reset();
    if (connection_) connection_->halt();
    enter(connection_ ? State::draining : State::idle);
    if (route_ || was_connected_) send_handshake();
    return failure_;
}

Failure Endpoint::on_lost(Purpose purpose, const Failure& failure) noexcept {
    if (purpose == Purpose::message && peer_has_all_messages_) return {};
    schedule_report();
    return failure;
}

void Endpoint::schedule_report() noexcept {
    if (report_ != Report::none) return;
    report_ = Report::due;
    ++shared_.unreported;
    defer_work();
}

unsigned Endpoint::do_deferred_work() noexcept {
    repeat_handshake();
    if (state_ == State::connected) connection_->send_due_control_frame();
    if (state_ == State::connected) close_when_due();
    if (state_ == State::closing)
        connection_->try_to_close() && !failure_ ? enter(State::draining) : defer_work();
    if (state_ == State::draining)
        connection_->try_to_drain(failure_) ? release_queue_pairs() : defer_work();

    if (report_ != Report::due) return 0;
    report_ = Report::made;
    --shared_.unreported;
    shared_.config.receiver->on_failure(*this, failure_);
    return 1;
}

}  // namespace farside::btl::verbs
