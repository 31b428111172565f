#pragma once

#include <chrono>
#include <vector>

#include "btl_verbs/queue/queue_pair_pool.hpp"
#include "opal/intrusive_queue.hpp"

namespace farside::btl::verbs {

class Endpoint;
using Clock = std::chrono::steady_clock;

/// Endpoints in the order in which they came, each at most once.
class EndpointQueue {
public:
    /// An endpoint has one for each queue.
    struct Place {
        Endpoint* endpoint;
        Place* next = nullptr;
        bool is_queued = false;
    };

    void push(Place& place) noexcept {
        if (!std::exchange(place.is_queued, true)) places_.push(place);
    }
    Endpoint* pop() noexcept {
        Place* place = places_.pop();
        if (!place) return nullptr;
        place->is_queued = false;
        return place->endpoint;
    }
    [[nodiscard]] bool empty() const noexcept { return places_.empty(); }

private:
    IntrusiveQueue<Place> places_;
};

/// Shares a bounded number of queue pairs among any number of endpoints. When some have to wait, it
/// asks those that have been idle for longest to give theirs up.
class ConnectionManager : NonMovable {
public:
    ConnectionManager(QueuePairPool& pairs, std::size_t most_connections);

    [[nodiscard]] bool has_waiters() const noexcept { return waiters_ > 0; }

    // An endpoint counts itself while it waits, and stands in one queue or both.
    void add_waiter() noexcept { ++waiters_; }
    void remove_waiter() noexcept { --waiters_; }
    void queue_to_call(EndpointQueue::Place& place) noexcept { to_call_.push(place); }
    void queue_to_answer(EndpointQueue::Place& place) noexcept { to_answer_.push(place); }
    /// It has given its queue pairs back.
    void remove_holder(Endpoint& endpoint) noexcept { std::erase(holders_, &endpoint); }

    /// Starts as many waiters as there are queue pairs for. Runs no callback.
    void grant() noexcept;
    void make_room(Clock::time_point now) noexcept;

private:
    Endpoint& next_waiter() noexcept;

    QueuePairPool& pairs_;
    std::size_t waiters_ = 0;
    EndpointQueue to_call_;
    EndpointQueue to_answer_;
    bool answers_next_ = false;
    // These have room for all that they may hold.
    std::vector<Endpoint*> holders_;
    std::vector<Endpoint*> candidates_;
    Clock::time_point next_review_;
};

}  // namespace farside::btl::verbs
