// How a StallDetector finds that all of its window's ranks poll or wait, and that nothing changes.

#include <algorithm>

#include "insight/stall/memory_hash.hpp"
#include "insight/stall/poll_tracker.hpp"
#include "insight/stall/stall_detector.hpp"
#include "mca/lines/hash.hpp"
#include "opal/log.hpp"

namespace farside::insight {
namespace {

/// Memory is compared that many times within the patience.
constexpr int comparisons = 4;

/// A hash of what the MPI call that this thread is in has reached, if it may be stuck there.
std::optional<std::uint64_t> hash_of_blocking_call(std::string_view call) {
    constexpr std::array blocking{"MPI_Barrier", "MPI_Finalize",  "MPI_Recv",  "MPI_Probe",
                                  "MPI_Bcast",   "MPI_Allreduce", "MPI_Reduce"};
    if (std::ranges::count(blocking, call) == 0) return std::nullopt;
    // The variables tell one long call from a loop of short ones.
    if (const std::optional<std::uint64_t> variables = lines::hash_of_variables()) return variables;
    if (call == "MPI_Barrier" || call == "MPI_Finalize") return 0;
    return std::nullopt;
}

}  // namespace

void StallDetector::on_poll(const osc::PollSample& sample) {
    PollTracker& tracker = PollTracker::of_process();
    name_ = inspector().name();
    tracker.add(window_, sample);
    const Clock::duration step = patience_ / comparisons;
    // Ranks that stall together take turns, so that the first can speak for the rest.
    if (tracker.polling_time() < step + step / size() * rank()) {
        unchanged_.reset();
    } else if (!inquiry_ && size() <= most_ranks_asked && Clock::now() >= next_comparison_ &&
               tracker.take_turn(window_.identity(), patience_)) {
        inquire(Purpose::comparison);
    }
}

/// Whether this rank polls, or is in a call of the MPI's that may be stuck.
bool StallDetector::may_be_stuck(OwnStatus& own, bool polls) const {
    if (polls) {
        own.call_hash = 0;
    } else if (window_.on_application_thread()) {
        own.call_hash = hash_of_blocking_call(enclosing_mpi_call());
    }
    return own.call_hash.has_value();
}

void StallDetector::add_state(OwnStatus& own, const osc::WindowState& window) {
    const std::optional<ByteView> memory = window.memory();
    if (!memory) own.status.has_unseen_memory = true;
    if (memory && !own.memory.add(*memory)) own.call_hash.reset();
}

void StallDetector::finish_state(OwnStatus& own) const {
    if (!own.call_hash) return;
    std::uint64_t hash = lines::mix(own.memory.value(), *own.call_hash);
    hash = lines::mix(hash, OperationCounts::of(window_.statistics()).writes);
    for (const auto& [window, part] : own.status.windows) hash = lines::mix(hash, part.barriers);
    own.status.state = hash | 1U;
    own.status.polls_by_atomics = own.status.polls() && PollTracker::of_process().uses_atomics();
}

void StallDetector::compare(const InquiryResult& result) {
    const Clock::time_point now = Clock::now();
    const auto any = [&](auto test) { return std::ranges::any_of(result.statuses, test); };
    const auto has_just_begun = [&](const RankStatus& status) {
        return unchanged_ && status.polls() &&
               status.poll.milliseconds + status.poll.age_milliseconds <
                   in_milliseconds(std::min(now - unchanged_->since, patience_) / 2);
    };
    // A rank that waits in a call of ours explains that itself, and those who poll with it.
    if (std::ssize(result.statuses) < size() || any(has_just_begun) ||
        any([](const RankStatus& each) { return each.state == 0 || !each.waits.empty(); }) ||
        (any(&RankStatus::has_unseen_memory) && any(&RankStatus::polls_by_atomics))) {
        unchanged_.reset();
        next_comparison_ = now + patience_ / 2;
        return;
    }
    std::uint64_t state = 0;
    for (const RankStatus& status : result.statuses) state = lines::mix(state, status.state);
    if (!unchanged_ || unchanged_->state != state) unchanged_ = {state, now};
    next_comparison_ = now + patience_ / comparisons;
    if (now - unchanged_->since < patience_ || !result.statuses.front().polls()) return;
    unchanged_.reset();
    PollTracker::of_process().note_explained();
    announce(Purpose::explained);
    warn(explain_polling(result, std::chrono::floor<std::chrono::seconds>(patience_)));
}

}  // namespace farside::insight
