#include "osc_rdma/remote/crossover.hpp"

#include <algorithm>
#include <bit>

namespace farside::osc {
namespace {

/// The first of them moves the data between caches, and a disturbed one counts for nothing.
constexpr unsigned samples_per_way = 3;
/// Trials then take well under 1% of the time.
constexpr unsigned longest_interval = 2048;
/// Beyond this an operation takes several messages, whose two copies already overlap.
constexpr std::size_t one_message = 8U << 10U;

}  // namespace

Crossover::Band& Crossover::band(bool put, std::size_t size) noexcept {
    return bands_[put ? 1 : 0][std::bit_width((size - 1) / least) - 1];
}

Crossover::Choice Crossover::choose(bool put, std::size_t size, bool in_burst,
                                    bool guess) noexcept {
    Band& known = band(put, size);
    if (known.until_trial != 0) {
        --known.until_trial;
        const auto [messages, rdma] = known.cost;
        if (messages == 0 || rdma == 0) return {guess, false};
        // In a burst the origin fills one message while the target empties the last.
        return {rdma < (in_burst && size <= one_message ? messages / 2 : messages), false};
    }
    const bool rdma = known.samples >= samples_per_way;
    if (known.samples++ % samples_per_way == 0) known.cost[rdma ? 1 : 0] = 0;
    if (known.samples == 2 * samples_per_way) {
        known.samples = 0;
        known.until_trial = known.interval;
        known.interval = std::min(2U * known.interval, longest_interval);
    }
    return {rdma, true};
}

void Crossover::record(bool put, std::size_t size, bool rdma,
                       std::chrono::nanoseconds time) noexcept {
    float& best = band(put, size).cost[rdma ? 1 : 0];
    const float cost = static_cast<float>(time.count()) / static_cast<float>(size);
    if (best == 0 || cost < best) best = cost;
}

}  // namespace farside::osc
