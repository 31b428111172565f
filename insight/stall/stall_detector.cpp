// How a StallDetector follows its window's long waits, and describes its own rank.

#include "insight/stall/stall_detector.hpp"

#include <algorithm>

#include "mca/lines/lines.hpp"

namespace farside::insight {
namespace {

/// Only a thread of the program's can tell which call it is in, so one is waited for.
constexpr std::chrono::milliseconds time_for_the_program{250};
/// Of those that the rank neither waits for nor is asked about.
constexpr std::size_t most_windows_in_status = 256;

int world_rank_of(const osc::WindowState& window, int rank) noexcept {
    return rank == no_rank ? no_rank : window.inspector().member(rank).world_rank;
}

RankStatus::Window describe_epochs(const osc::WindowState& window) {
    const auto describe = [](const osc::EpochState::Opening& opening) {
        return lines::call_and_place(name_of(opening.call), opening.site);
    };
    const osc::EpochState epochs = window.epochs();
    RankStatus::Window part;
    part.barriers = epochs.barriers;
    if (epochs.latest.site != CallSite::unknown) part.latest = describe(epochs.latest);

    std::map<std::tuple<bool, bool, CallSite>, RankStatus::Claim> claims;
    for (const osc::EpochState::Lock& lock : epochs.locks) {
        const bool exclusive = lock.kind == osc::LockKind::exclusive;
        RankStatus::Claim& claim = claims[{!lock.is_held, exclusive, lock.opening.site}];
        if (claim.targets.empty()) claim = {lock.is_held, exclusive, describe(lock.opening), {}};
        claim.targets.push_back(world_rank_of(window, lock.rank));
    }
    for (auto& [key, claim] : claims) part.claims.push_back(std::move(claim));
    for (const int rank : epochs.posted) part.owed.push_back(world_rank_of(window, rank));
    std::ranges::sort(part.owed);
    return part;
}

}  // namespace

void StallDetector::on_long_wait(const osc::LongWait& wait) {
    auto known = std::ranges::find(waits_, &wait, &Wait::state);
    if (known == waits_.end()) known = waits_.insert(known, {&wait, call_site(), window_.name()});
    if (inquiry_) return conclude_if_due();
    // Ranks that stall together take turns, so that the first can speak for the rest.
    if (known->explained || Clock::now() - wait.since < patience_ + patience_ / 4 / size() * rank())
        return;
    known->explained = true;
    inquire(wait);
}

void StallDetector::on_wait_over(const osc::LongWait& wait) {
    if (inquiry_ && inquiry_->wait == &wait) inquiry_.reset();
    waits_.remove_if([&](const Wait& each) { return each.state == &wait; });
}

void StallDetector::owe_status_to(int asker) {
    if (!own_status_) {
        own_status_ = std::make_unique<OwnStatus>();
        own_status_->deadline = Clock::now() + time_for_the_program;
    }
    own_status_->askers.push_back(asker);
    window_.resume_later();
}

bool StallDetector::resume() {
    std::unique_ptr<OwnStatus> own = std::move(own_status_);
    if (!gather_status(*own)) {
        own_status_ = std::move(own);
        return false;
    }
    for (const int asker : own->askers) answer(asker, own->status);
    return true;
}

/// Returns false to be called again.
bool StallDetector::gather_status(OwnStatus& own) {
    RankStatus& status = own.status;
    if (window_.on_application_thread()) {
        if (status.in_call.empty())
            status.in_call = lines::call_and_place(enclosing_mpi_call(), call_site());
    } else if (status.in_call.empty() && Clock::now() < own.deadline) {
        return false;
    }
    const auto add = [&](osc::WindowState& window, osc::StallMonitor* monitor) {
        auto* detector = static_cast<StallDetector*>(monitor);
        if (detector) detector->add_waits(status, size());
        if (&window == &window_ || (detector && !detector->waits_.empty()) ||
            status.windows.size() < most_windows_in_status)
            status.windows[window.identity()] = describe_epochs(window);
    };
    status.rank = world_rank_of(window_, rank());
    status.threaded = window_.has_threads();
    return window_.visit_windows(own.engines_visited, add);
}

void StallDetector::add_waits(RankStatus& status, int ranks_asked) {
    for (Wait& wait : waits_) {
        const osc::LongWait& state = *wait.state;
        const auto age = std::chrono::floor<std::chrono::milliseconds>(Clock::now() - state.since);
        if (2 * age >= patience_ && size() <= ranks_asked) wait.explained = true;
        status.waits.push_back({window_.identity(), state.cause, world_rank_of(window_, state.rank),
                                static_cast<std::uint64_t>(age.count()),
                                lines::call_and_place(name_of(state.call), wait.site),
                                window_.label_for(wait.window_name).in_words()});
    }
}

}  // namespace farside::insight
