#include "btl_verbs/connection/connection_manager.hpp"

#include <algorithm>

#include "btl_verbs/connection/endpoint.hpp"

namespace farside::btl::verbs {
namespace {

/// A peer that takes longer to agree to a close may be stopped, so another is asked too.
constexpr std::chrono::milliseconds patience_with_a_close{20};
constexpr std::chrono::microseconds review_interval{100};

}  // namespace

ConnectionManager::ConnectionManager(QueuePairPool& pairs, std::size_t most_connections)
    : pairs_(pairs) {
    holders_.reserve(most_connections);
    candidates_.reserve(most_connections);
}

void ConnectionManager::grant() noexcept {
    while (waiters_ > 0) {
        if (pairs_.can_take(rdma_queue)) {
            holders_.push_back(&next_waiter());
            holders_.back()->take_queue_pairs();
        } else if (holders_.empty()) {
            next_waiter().on_broken({Status::no_memory, ENOMEM, "no queue pair is left"});
        } else {
            return;
        }
    }
}

/// The queues take turns. A peer that calls is holding a queue pair for us, so it should not wait
/// behind all of our own calls; but a crowd of callers must not keep us from making any.
Endpoint& ConnectionManager::next_waiter() noexcept {
    for (;;) {
        answers_next_ = !answers_next_;
        EndpointQueue& queue = answers_next_ ? to_answer_ : to_call_;
        while (Endpoint* endpoint = queue.pop()) {
            if (answers_next_ ? endpoint->waits_to_answer() : endpoint->waits_to_call())
                return *endpoint;
        }
    }
}

void ConnectionManager::make_room(Clock::time_point now) noexcept {
    if (now < next_review_) return;
    next_review_ = now + review_interval;

    std::size_t wanted = std::min(waiters_, holders_.size() / 4 + 1);
    candidates_.clear();
    for (Endpoint* holder : holders_) {
        if (const std::optional<Clock::time_point> since = holder->leaving_since()) {
            if (now - *since < patience_with_a_close && wanted > 0) --wanted;
        } else if (holder->has_had_its_time(now)) {
            candidates_.push_back(holder);
        }
    }
    wanted = std::min(wanted, candidates_.size());
    const auto end = candidates_.begin() + static_cast<std::ptrdiff_t>(wanted);
    std::ranges::partial_sort(candidates_, end, {}, &Endpoint::last_use);
    std::for_each(candidates_.begin(), end, [&](Endpoint* holder) { holder->yield(now); });
}

}  // namespace farside::btl::verbs
