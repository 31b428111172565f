#include "mca/port/rail_probe.hpp"

#include <algorithm>

#include "mca/port/rail.hpp"
#include "mca/port/wire.hpp"
#include "opal/log.hpp"

namespace farside::btl {
namespace {

/// Paths are tried only during calls, so a longer gap between two says nothing against them.
constexpr std::chrono::milliseconds longest_counted_gap{100};
constexpr std::chrono::milliseconds least_patience{2};
/// A handshake takes a few calls, however long this process was kept from making them.
constexpr unsigned least_calls = 16;

}  // namespace

using Finding = RailProbe::Trial::Finding;

RailProbe::RailProbe(const std::vector<Path>& paths, ByteView address, Peer& peer) : peer_(peer) {
    const RailList list = decode_rail_list(address).value_or(RailList{});
    for (const Path& path : paths) trials_.push_back({path, list.parts.at(path.far_rail).bytes});
}

void RailProbe::advance(bool all) noexcept {
    const Clock::time_point now = Clock::now();
    elapsed_ += std::min<Clock::duration>(now - last_call_.value_or(now), longest_counted_gap);
    last_call_ = now;
    const Trial& first = trials_.front();
    if (!all_tried_ && (all || first.finding == Finding::dead || first.path.rail->leads_nowhere ||
                        elapsed_ > patience))
        all_tried_ = elapsed_;

    for (Trial& trial : std::span(trials_).first(all_tried_ ? trials_.size() : 1)) {
        if (trial.finding != Finding::none) continue;
        probe(trial);
        if (trial.finding != Finding::open) continue;
        trial.path.rail->leads_nowhere = false;
        if (!first_open_) first_open_ = elapsed_;
    }
    if (!first_open_ || !all_tried_) return;
    ++calls_waited_;

    const Clock::duration waited = elapsed_ - std::max(*first_open_, *all_tried_);
    // A rail that failed the last peer gets only as long again as the other took. Should it answer
    // in that time, the fault was that peer's.
    const Clock::duration short_patience =
        std::clamp<Clock::duration>(*first_open_, least_patience, patience);
    for (Trial& trial : trials_) {
        Rail& rail = *trial.path.rail;
        const bool is_late = waited > patience || (rail.leads_nowhere && waited > short_patience &&
                                                   calls_waited_ > least_calls);
        if (trial.finding == Finding::none && is_late) {
            trial.finding = Finding::dead;
            rail.leads_nowhere = true;
        }
        if (trial.finding != Finding::dead || std::exchange(rail.warned_of_dead_end, true))
            continue;
        attempt([&] {
            warn(concat(rail.name(), " does not lead to a peer that another device reaches, ",
                        "which costs seconds to find out.\nLeave it out: btl_tcp_if_include, ",
                        "btl_verbs_if_include and btl_uct_devices choose devices."));
        });
    }
}

void RailProbe::probe(Trial& trial) noexcept try {
    Context& context = trial.path.rail->context();
    if (!trial.endpoint) trial.endpoint = &context.connect(trial.address);
    trial.endpoint->owner = &peer_;
    Fragment* fragment = context.allocate(0);
    if (!fragment) return;
    fragment->length = 0;
    fragment->tag = probe_tag;
    const Posted posted = context.send(*trial.endpoint, *fragment);
    if (posted == Posted::done || posted == Posted::in_flight) {
        trial.finding = Finding::open;
        return;
    }
    context.release(*fragment);
    if (posted == Posted::try_again) return;
    trial.finding = Finding::dead;
    last_failure_ = context.last_failure();
} catch (const std::exception&) {
    trial.finding = Finding::dead;
    last_failure_ = {Status::unreachable, 0, "no connection to it could be set up"};
}

const RailProbe::Trial* RailProbe::best() const noexcept {
    const auto found = std::ranges::find_if(
        trials_, [](const Trial& trial) { return trial.finding != Finding::dead; });
    return found == trials_.end() ? nullptr : &*found;
}

Finding RailProbe::finding(const Path& path) const noexcept {
    const auto found = std::ranges::find(trials_, path, &Trial::path);
    return found == trials_.end() ? Finding::open : found->finding;
}

bool RailProbe::doubts(const Endpoint& endpoint) const noexcept {
    return std::ranges::any_of(trials_, [&](const Trial& trial) {
        return trial.endpoint == &endpoint && trial.finding != Finding::open;
    });
}

}  // namespace farside::btl
