#include "mca/port/rail_probe.hpp"

#include <algorithm>

#include "mca/port/rail.hpp"
#include "mca/port/wire.hpp"
#include "opal/log.hpp"

namespace farside::btl {

using Finding = RailProbe::Trial::Finding;

RailProbe::RailProbe(const std::vector<Path>& paths, ByteView address, Peer& peer) : peer_(peer) {
    const RailList list = decode_rail_list(address).value_or(RailList{});
    for (const Path& path : paths) trials_.push_back({path, list.parts.at(path.far_rail).bytes});
}

void RailProbe::advance(bool all) noexcept {
    const Clock::time_point now = Clock::now();
    if (!first_tried_) first_tried_ = now;
    if (!all_tried_ &&
        (all || trials_.front().finding == Finding::dead || now - *first_tried_ > patience))
        all_tried_ = now;

    for (Trial& trial : std::span(trials_).first(all_tried_ ? trials_.size() : 1)) {
        if (trial.finding == Finding::none) probe(trial);
        if (trial.finding == Finding::open && !first_open_) first_open_ = now;
    }
    if (!first_open_ || !all_tried_) return;
    const bool time_is_up = now - std::max(*first_open_, *all_tried_) > patience;
    for (Trial& trial : trials_) {
        if (trial.finding == Finding::none && time_is_up) trial.finding = Finding::dead;
        if (trial.finding != Finding::dead ||
            std::exchange(trial.path.rail->warned_of_dead_end, true))
            continue;
        attempt([&] {
            warn(concat(
                trial.path.rail->name(), " does not lead to a peer that another device reaches, ",
                "which costs seconds at each first contact.\nLeave it out: btl_tcp_if_include, ",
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
