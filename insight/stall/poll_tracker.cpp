#include "insight/stall/poll_tracker.hpp"

#include <pthread.h>
#include <sys/resource.h>

#include <ctime>

#include "mca/lines/lines.hpp"

namespace farside::insight {
namespace {

using namespace std::chrono_literals;

// A loop that takes more than these is at work.
constexpr auto cpu_time_of_a_poll = 100us;
constexpr auto cpu_time_of_a_sleep = 200us;
constexpr auto longest_busy_spell = 300ms;
constexpr auto longest_pause = 2500ms;
constexpr std::uint64_t bytes_of_a_poll = 64;
/// One loop may poll by several calls.
constexpr std::size_t most_states_of_a_loop = 4;

std::chrono::nanoseconds cpu_time(clockid_t clock) noexcept {
    timespec time{};
    clock_gettime(clock, &time);
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

OperationCounts OperationCounts::of(const osc::Statistics& statistics) noexcept {
    using osc::Kind;
    OperationCounts counts;
    for (std::size_t index = 0; index < statistics.traffic.size(); ++index) {
        const auto kind = static_cast<Kind>(index);
        for (const osc::Traffic& traffic : statistics.traffic[index]) {
            if (kind == Kind::put || kind == Kind::accumulate) {
                counts.writes += traffic.operations;
            } else {
                (kind == Kind::get ? counts.gets : counts.atomics) += traffic.operations;
                counts.bytes_fetched += traffic.bytes;
            }
        }
    }
    return counts;
}

PollTracker::Reading PollTracker::Reading::take(const osc::Statistics& statistics) noexcept {
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    return {Clock::now(),
            pthread_self(),
            cpu_time(CLOCK_THREAD_CPUTIME_ID),
            cpu_time(CLOCK_PROCESS_CPUTIME_ID),
            usage.ru_nvcsw,
            OperationCounts::of(statistics)};
}

PollTracker& PollTracker::of_process() {
    static auto& tracker = *new PollTracker;  // outlives exit handlers
    return tracker;
}

void PollTracker::add(const osc::WindowState& window, const osc::PollSample& sample) {
    const std::lock_guard guard(mutex_);
    calls_ += sample.calls;
    if (Clock::now() - reading_.time < osc::PollSample::interval / 2) return;
    const Reading now = Reading::take(window.statistics());
    const int target =
        sample.rank == no_rank ? no_rank : window.inspector().member(sample.rank).world_rank;
    if (!continues_streak(now, target)) {
        streak_ = {};
        streak_.since = now.time;
    }
    // A short lapse, as on a crowded machine, doesn't make it a new hang.
    if (now.counts.writes != reading_.counts.writes) explained_ = false;
    interval_ = now.time - reading_.time;
    reading_ = now;
    calls_ = 0;
    cpu_time_excused_ = false;
    call_ = sample.call;
    window_ = window.identity();
    target_ = target;
    stack_ = lines::capture_stack();
}

bool PollTracker::continues_streak(const Reading& now, int target) {
    const Clock::duration interval = now.time - reading_.time;
    if (interval > longest_pause || now.thread != reading_.thread ||
        now.counts.writes != reading_.counts.writes)
        return false;

    const std::uint64_t gets = now.counts.gets - reading_.counts.gets;
    const std::uint64_t atomics = now.counts.atomics - reading_.counts.atomics;
    if (now.counts.bytes_fetched - reading_.counts.bytes_fetched >
        (gets + atomics) * bytes_of_a_poll)
        return false;
    streak_.uses_atomics = streak_.uses_atomics || atomics != 0;
    if (gets + atomics != 0 && target != no_rank) {
        const int earlier = std::exchange(streak_.target, target);
        if (earlier != no_rank && earlier != target) return false;
    }
    // Addresses aren't recorded, so only the loop's variables tell a poll from a run of look-ups.
    if (gets != 0) {
        const std::optional<std::uint64_t> variables = lines::hash_of_variables();
        if (!variables) return false;
        streak_.variables.insert(*variables);
        if (streak_.variables.size() > most_states_of_a_loop) return false;
    }

    if (cpu_time_excused_) return true;
    const Clock::duration own = now.thread_cpu - reading_.thread_cpu;
    const Clock::duration of_other_threads = now.process_cpu - reading_.process_cpu - own;
    const bool is_busy = of_other_threads > interval / 8 ||
                         own > static_cast<std::int64_t>(calls_) * cpu_time_of_a_poll +
                                   (now.sleeps - reading_.sleeps) * cpu_time_of_a_sleep;
    streak_.busy += is_busy ? interval : -std::min(streak_.busy, interval);
    return streak_.busy <= longest_busy_spell;
}

void PollTracker::excuse_cpu_time() {
    const std::lock_guard guard(mutex_);
    cpu_time_excused_ = true;
}

PollTracker::Clock::duration PollTracker::polling_time_locked() const {
    const Clock::duration pause = Clock::now() - reading_.time;
    const bool goes_on = pause < std::max<Clock::duration>(2 * interval_, longest_busy_spell);
    const Clock::duration time = reading_.time - streak_.since;
    return goes_on && pause < longest_pause && time > longest_busy_spell ? time : 0s;
}

PollTracker::Clock::duration PollTracker::polling_time() {
    const std::lock_guard guard(mutex_);
    return polling_time_locked();
}

bool PollTracker::uses_atomics() {
    const std::lock_guard guard(mutex_);
    return streak_.uses_atomics;
}

std::optional<RankStatus::Poll> PollTracker::describe() {
    const std::lock_guard guard(mutex_);
    if (!call_) return std::nullopt;
    return RankStatus::Poll{window_, target_, in_milliseconds(polling_time_locked()),
                            in_milliseconds(Clock::now() - reading_.time),
                            concat(name_of(*call_), " at ", lines::place_of(stack_))};
}

bool PollTracker::take_turn(std::uint64_t window, Clock::duration time) {
    const std::lock_guard guard(mutex_);
    if (explained_ || (Clock::now() < turn_ends_ && turn_ != window)) return false;
    turn_ = window;
    turn_ends_ = Clock::now() + time;
    return true;
}

void PollTracker::give_way(Clock::duration time) {
    const std::lock_guard guard(mutex_);
    turn_.reset();
    turn_ends_ = Clock::now() + time;
}

void PollTracker::note_explained() {
    const std::lock_guard guard(mutex_);
    explained_ = true;
}

}  // namespace farside::insight
