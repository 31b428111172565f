#include "insight/recorder.hpp"

#include <bit>

#include "opal/log.hpp"

namespace farside::insight {

using osc::Call;

namespace {

/// For a call that has not returned.
osc::Cause likely_cause(Call call) noexcept {
    switch (call) {
        case Call::lock:
        case Call::lock_all: return osc::Cause::lock;
        case Call::fence:
        case Call::free: return osc::Cause::barrier;
        case Call::start: return osc::Cause::post;
        case Call::wait: return osc::Cause::complete;
        case Call::wait_notify: return osc::Cause::notification;
        default: return osc::Cause::transfer;
    }
}

}  // namespace

Recorder::Recorder(osc::Inspector& window, osc::Flavor flavor, bool profiles, Timeline* timeline)
    : window_(window), timeline_(timeline) {
    if (profiles) profiler_.emplace(window, flavor);
    if (profiler_ || timeline_) window.observe(*this);
}

Recorder::CallTimer::CallTimer(Recorder& recorder, const TimedCall& begun, bool exclusive) noexcept
    : recorder_(recorder), timed_call_(begun), exclusive_(exclusive) {
    if (begun.is_operation()) {
        timed_call_.start = now();
        return;
    }
    const std::lock_guard guard(recorder.mutex_);
    if (std::has_single_bit(++recorder.calls_begun_)) attempt([&] { recorder.note_name(); });
    next_listed_ = std::exchange(recorder.under_way_, this);
    is_listed_ = true;
    timed_call_.start = now();
}

Recorder::CallTimer::~CallTimer() {
    current = outer_;
    if (!is_listed_) return;
    const std::lock_guard guard(recorder_.mutex_);
    recorder_.unlist(*this);
}

void Recorder::unlist(CallTimer& timer) noexcept {
    if (!std::exchange(timer.is_listed_, false)) return;
    CallTimer** link = &under_way_;
    while (*link != &timer) link = &(*link)->next_listed_;
    *link = timer.next_listed_;
}

void Recorder::note_name() {
    if (profiler_ || timeline_) name_ = window_.name();
}

void Recorder::CallTimer::end(std::span<const int> targets) {
    const Nanoseconds end = now();
    const std::lock_guard guard(recorder_.mutex_);
    timed_call_.end = end;
    recorder_.unlist(*this);
    if (recorder_.profiler_) recorder_.profiler_->count(timed_call_);
    if (recorder_.timeline_)
        recorder_.timeline_->add_call(recorder_.label_, recorder_.in_world(timed_call_));
    recorder_.follow_epochs(timed_call_, exclusive_, targets);
}

void Recorder::on_wait(osc::Cause cause, int rank, std::chrono::nanoseconds time) noexcept {
    CallTimer* timer = CallTimer::current;
    if (!timer) return;
    attempt([&] {
        const Statement& statement = timer->timed_call_.statement;
        const Nanoseconds end = now();
        const std::lock_guard guard(mutex_);
        timer->waits_counted_until_ = end;
        if (profiler_ && (statement.call == Call::lock || statement.call == Call::lock_all) &&
            rank == timer->timed_call_.rank)
            profiler_->begin_hold({statement, timer->timed_call_.start, timer->exclusive_}, rank);
        if (profiler_) profiler_->count_wait(statement, cause, rank, time.count());
        if (!timeline_) return;
        const int target = cause == osc::Cause::barrier ? osc::no_rank : rank;
        timeline_->add_wait(label_, in_world({statement, end - time.count(), end, target}), cause);
    });
}

void Recorder::follow_epochs(const TimedCall& timed_call, bool exclusive,
                             std::span<const int> targets) {
    const Epoch epoch{timed_call.statement, timed_call.end, exclusive};
    const auto many = epochs_.find(on_many);
    if (timed_call.is_operation()) return;
    const auto open = [&](int key) {
        if (many != epochs_.end() && many->second.opening.call == Call::fence)
            end_epoch(on_many, timed_call.start);
        epochs_.insert_or_assign(key, epoch);
        if (!profiler_) return;
        for (const int target : targets) profiler_->begin_hold(epoch, target);
    };
    switch (timed_call.statement.call) {
        case Call::lock: return open(timed_call.rank);
        case Call::post: return open(exposure);
        case Call::fence:
        case Call::start:
        case Call::lock_all: return open(on_many);
        case Call::unlock: return end_epoch(timed_call.rank, timed_call.end);
        case Call::wait:
        case Call::test: return end_epoch(exposure, timed_call.end);
        case Call::complete:
        case Call::unlock_all: return end_epoch(on_many, timed_call.end);
        default: return;
    }
}

void Recorder::end_epoch(int key, Nanoseconds end) {
    const auto found = epochs_.find(key);
    if (found == epochs_.end()) return;
    const Epoch& epoch = found->second;
    if (timeline_)
        timeline_->add_epoch(
            label_, in_world({epoch.opening, epoch.start, end, std::max(key, osc::no_rank)}));
    if (profiler_ && key != exposure)
        profiler_->end_holds(key == on_many ? std::nullopt : std::optional(key), end);
    epochs_.erase(found);
}

TimedCall Recorder::in_world(TimedCall timed_call) const noexcept {
    if (timed_call.rank != osc::no_rank)
        timed_call.rank = window_.member(timed_call.rank).world_rank;
    return timed_call;
}

std::optional<Statement> Recorder::open_epoch() {
    const std::lock_guard guard(mutex_);
    for (const auto& [key, epoch] : epochs_) {
        if (epoch.opening.call != Call::fence) return epoch.opening;
    }
    return std::nullopt;
}

void Recorder::close(Profile& profile) {
    const std::lock_guard guard(mutex_);
    if (timeline_) *label_ = window_.label().short_form();
    // What follows the last fence is no epoch.
    std::erase_if(epochs_,
                  [](const auto& each) { return each.second.opening.call == Call::fence; });
    while (!epochs_.empty()) end_epoch(epochs_.begin()->first, now());
    if (profiler_) profiler_->add_to(profile, window_.label());
    profiler_.reset();
    timeline_ = nullptr;
}

void Recorder::add_so_far(Profile* profile, Timeline* unfinished) {
    std::unique_lock guard(mutex_);
    if (!profiler_ && !timeline_) return;
    const Nanoseconds end = now();
    const osc::WindowLabel label = window_.label_for(name_);
    std::optional<WindowProfiler> profiler = profile ? profiler_ : std::nullopt;
    if (unfinished) *label_ = label.short_form();
    for (const CallTimer* timer = under_way_; timer; timer = timer->next_listed_) {
        TimedCall call = timer->timed_call_;
        call.end = end;
        TimedCall wait = call;
        wait.start = std::max(call.start, timer->waits_counted_until_);
        const osc::Cause cause = likely_cause(call.statement.call);
        if (profiler) {
            if (cause == osc::Cause::lock)
                profiler->begin_hold({call.statement, wait.start, timer->exclusive_}, call.rank);
            profiler->count_wait(call.statement, cause, call.rank, end - wait.start);
            profiler->count(call);
        }
        if (unfinished) {
            unfinished->add_wait(label_, in_world(wait), cause);
            unfinished->add_call(label_, in_world(call));
        }
    }
    for (const auto& [key, epoch] : epochs_) {
        if (unfinished)
            unfinished->add_epoch(
                label_, in_world({epoch.opening, epoch.start, end, std::max(key, osc::no_rank)}));
    }
    guard.unlock();
    if (!profiler) return;
    profiler->end_holds(std::nullopt, end);
    profiler->add_to(*profile, label);
}

}  // namespace farside::insight
