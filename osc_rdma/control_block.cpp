#include "osc_rdma/control_block.hpp"

#include "opal/backoff.hpp"

namespace farside::osc {

void AccumulateLock::wait(std::chrono::seconds patience) {
    using Clock = std::chrono::steady_clock;
    // Counts naps, each for no more than it should have taken: this process may be the stopped one.
    constexpr Clock::duration longest_nap = std::chrono::milliseconds(100);
    Clock::duration waited{};
    Backoff backoff;
    while (held_.load(std::memory_order_relaxed) || !try_lock()) {
        if (!backoff.sleeping()) {
            backoff.pause();
            continue;
        }
        const auto before = Clock::now();
        backoff.pause();
        waited += std::min(Clock::now() - before, longest_nap);
        if (patience.count() != 0 && waited > patience) {
            fail(Status::peer_failed,
                 "a rank on this node has been in the middle of an accumulate for ",
                 patience.count(), " s, so it is probably dead. If it is only stopped, raise ",
                 "osc_farside_peer_timeout.");
        }
    }
}

}  // namespace farside::osc
