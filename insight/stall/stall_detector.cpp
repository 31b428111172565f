// How a StallDetector follows its window's long waits, and describes its own rank.

#include "insight/stall/stall_detector.hpp"

#include <algorithm>

#include "insight/stall/poll_tracker.hpp"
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

RankStatus::Window describe_epochs(const osc::WindowState& window, std::string_view name) {
    const auto describe = [](const osc::EpochState::Opening& opening) {
        return lines::call_and_place(name_of(opening.call), opening.site);
    };
    const osc::EpochState epochs = window.epochs();
    RankStatus::Window part;
    part.label = window.inspector().label_for(name);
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
    if (known == waits_.end()) {
        name_ = inspector().name();
        known = waits_.insert(known, {&wait, lines::stack_site()});
    }
    if (inquiry_) return conclude_if_due();
    // Ranks that stall together take turns, so that the first can speak for the rest.
    if (known->explained || Clock::now() - wait.since < patience_ + patience_ / 4 / size() * rank())
        return;
    known->explained = true;
    inquire(Purpose::wait, &wait);
}

void StallDetector::on_wait_over(const osc::LongWait& wait) {
    if (inquiry_ && inquiry_->wait == &wait) inquiry_.reset();
    waits_.remove_if([&](const Wait& each) { return each.state == &wait; });
}

std::future<InquiryResult> StallDetector::ask_for_status() {
    window_.resume_later();
    return status_wanted_.emplace().get_future();
}

void StallDetector::announce_end() {
    window_.resume_later();
    end_is_unannounced_ = true;
}

void StallDetector::owe_status_to(int asker, Purpose purpose) {
    if (!own_status_) {
        own_status_ = std::make_unique<OwnStatus>();
        own_status_->deadline = Clock::now() + time_for_the_program;
    }
    OwnStatus& own = *own_status_;
    own.askers.push_back(asker);
    if (purpose == Purpose::wait) own.is_for_wait = true;
    if (purpose == Purpose::comparison && !own.has_looked_at_call) own.is_for_comparison = true;
    if (purpose != Purpose::comparison) own.is_only_for_comparison = false;
    window_.resume_later();
}

bool StallDetector::resume() {
    if (std::exchange(end_is_unannounced_, false)) announce(Purpose::end);
    if (status_wanted_ && !inquiry_) inquire(Purpose::status);
    if (std::unique_ptr<OwnStatus> own = std::move(own_status_)) {
        if (!gather_status(*own)) {
            own_status_ = std::move(own);
            return false;
        }
        for (const int asker : own->askers) answer(asker, own->status);
    }
    if (inquiry_) conclude_if_due();
    return !inquiry_ && !status_wanted_;
}

/// Returns false to be called again.
bool StallDetector::gather_status(OwnStatus& own) {
    RankStatus& status = own.status;
    PollTracker& tracker = PollTracker::of_process();
    if (!own.has_looked_at_call) {
        const bool polls = tracker.polling_time() > Clock::duration::zero();
        if (!window_.on_application_thread() && !polls && Clock::now() < own.deadline) return false;
        own.has_looked_at_call = true;
        status.rank = world_rank_of(window_, rank());
        status.threaded = window_.has_threads();
        // A rank that is at work pays next to nothing for another's polling.
        const bool is_stuck = own.is_for_comparison && may_be_stuck(own, polls);
        if (own.is_only_for_comparison && !is_stuck) return true;
        status.poll = tracker.describe().value_or(RankStatus::Poll{});
        if (window_.on_application_thread()) {
            status.in_call =
                concat(enclosing_mpi_call(), " at ", lines::place_of(lines::capture_stack()));
        }
        if (polls != status.polls()) own.call_hash.reset();
        if (own.is_for_wait && status.poll.milliseconds >= in_milliseconds(patience_ / 2))
            tracker.note_explained();
    }
    const bool is_done = window_.visit_windows(
        own.engines_visited, [&](osc::WindowState& window, osc::StallMonitor* monitor) {
            add_window(own, window, static_cast<StallDetector*>(monitor));
        });
    if (is_done) finish_state(own);
    tracker.excuse_cpu_time();
    return is_done;
}

void StallDetector::add_window(OwnStatus& own, const osc::WindowState& window,
                               StallDetector* detector) {
    RankStatus& status = own.status;
    if (detector) detector->add_waits(status, own.is_for_wait ? size() : 0);
    if (own.call_hash) add_state(own, window);
    if (&window == &window_ || (detector && !detector->waits_.empty()) ||
        window.identity() == status.poll.window || status.windows.size() < most_windows_in_status)
        status.windows[window.identity()] =
            describe_epochs(window, detector ? detector->name_ : "");
}

/// A wait counts as explained if the explanation will cover as many ranks as its window has.
void StallDetector::add_waits(RankStatus& status, int ranks_explained) {
    for (Wait& wait : waits_) {
        const osc::LongWait& state = *wait.state;
        const Clock::duration age = Clock::now() - state.since;
        if (2 * age >= patience_ && size() <= ranks_explained) wait.explained = true;
        status.waits.push_back({window_.identity(), state.cause, world_rank_of(window_, state.rank),
                                in_milliseconds(age),
                                lines::call_and_place(name_of(state.call), wait.site),
                                inspector().label_for(name_).in_words()});
    }
}

}  // namespace farside::insight
