#include "osc_rdma/route/protocol_table.hpp"

#include <algorithm>

#include "osc_rdma/message/wire.hpp"

namespace farside::osc {
namespace {

constexpr std::size_t never = SIZE_MAX;
/// In software, the round trip that RDMA adds to an epoch costs more than copying this much.
constexpr std::size_t cheaper_than_a_trip = 256U << 10U;
/// Work requests of this size keep any adapter's link busy.
constexpr std::size_t fills_an_adapter = 4U << 10U;
/// The first moves the data between caches, and a disturbed one counts for nothing.
constexpr unsigned trials_each_way = 3;
/// Trials then take well under 1% of the time.
constexpr unsigned longest_interval = 2048;

}  // namespace

ProtocolTable::ProtocolTable(const btl::Capabilities& transport, bool allows_rdma) noexcept
    : worth_a_query(std::max<std::size_t>(transport.rdma_threshold, 1)),
      has_atomics(allows_rdma && !transport.node_local &&
                  transport.atomics == btl::Rdma::hardware && transport.get == btl::Rdma::hardware),
      is_timed_(allows_rdma && transport.threshold_varies &&
                std::min(transport.put, transport.get) != btl::Rdma::none) {
    // Within a node a message costs little, and smaller ones keep both cores copying at once.
    const std::size_t useful = transport.node_local ? 8U << 10U : wire::max_run_bytes;
    message_size = std::min(transport.max_message - sizeof(wire::Header), useful + 64) /
                   wire::alignment * wire::alignment;
    shortest_block = never;

    const Threshold usual{worth_a_query, 0};
    const Threshold always{1, 0};
    const Threshold late{worth_a_query, cheaper_than_a_trip};
    for (const bool is_put : {true, false}) {
        const btl::Rdma offer = is_put ? transport.put : transport.get;
        auto& row = rows_[is_put ? 0 : 1];
        if (!allows_rdma || offer == btl::Rdma::none) {
            row.fill({never, 0});
        } else if (transport.node_local) {
            row.fill(usual);  // a transfer is a system call
        } else if (offer == btl::Rdma::software) {
            row = {usual, is_put ? late : usual, is_put ? late : usual, late};
        } else {
            row = {always, always, usual, usual};
            shortest_block = std::clamp<std::size_t>(worth_a_query, 512, fills_an_adapter);
        }
    }
}

std::optional<ProtocolTable::Trial> ProtocolTable::begin_trial(Direction direction,
                                                               std::size_t size) noexcept {
    const unsigned index = band_of(size);
    if (!is_timed_ || index >= bands) return std::nullopt;
    Band& band = bands_[static_cast<std::size_t>(direction)][index];
    if (band.until_trials == 0) return Trial{direction, index, band.trials >= trials_each_way};
    --band.until_trials;
    return std::nullopt;
}

void ProtocolTable::end_trial(const Trial& trial, std::chrono::nanoseconds time) noexcept {
    const auto direction = static_cast<std::size_t>(trial.direction);
    Band& band = bands_[direction][trial.band];
    float& least = band.cost[trial.by_rdma ? 1 : 0];
    const float cost = static_cast<float>(time.count()) / static_cast<float>(trial.bytes);
    if (least == 0 || cost < least) least = cost;
    if (++band.trials < 2 * trials_each_way) return;

    const std::size_t shortest = (first_band << trial.band) + 1;
    const std::size_t old = rows_[direction][0].size;
    const bool rdma_wins = band.cost[1] < band.cost[0];
    rows_[direction].fill(
        {rdma_wins ? std::min(old, shortest) : std::max(old, 2 * shortest - 1), 0});
    band = {{},
            band.interval,
            static_cast<std::uint16_t>(std::min(2U * band.interval, longest_interval))};
}

}  // namespace farside::osc
