#include "insight/recorder.hpp"

#include "opal/log.hpp"

namespace farside::insight {

using osc::Call;

Recorder::Recorder(osc::Inspector& window, osc::Flavor flavor, bool profiles, Timeline* timeline)
    : window_(window), timeline_(timeline) {
    if (profiles) meter_.emplace(window, flavor);
    if (meter_ || timeline_) window.observe(*this);
}

Recorder::Stay::Stay(Recorder& recorder, const Visit& begun, bool exclusive) noexcept
    : recorder_(recorder), visit_(begun), exclusive_(exclusive) {
    visit_.start = now();
}

void Recorder::Stay::end(std::span<const int> targets) {
    visit_.end = now();
    const std::lock_guard guard(recorder_.mutex_);
    if (recorder_.meter_) recorder_.meter_->count(visit_);
    if (recorder_.timeline_)
        recorder_.timeline_->add_call(recorder_.label_, recorder_.in_world(visit_));
    recorder_.follow_epochs(visit_, exclusive_, targets);
}

void Recorder::on_wait(osc::Cause cause, int rank, std::chrono::nanoseconds time) noexcept {
    const Stay* stay = Stay::current;
    if (!stay) return;
    attempt([&] {
        const Statement& statement = stay->visit_.statement;
        const Nanoseconds end = now();
        const std::lock_guard guard(mutex_);
        if (meter_ && (statement.call == Call::lock || statement.call == Call::lock_all) &&
            rank == stay->visit_.rank)
            meter_->begin_tenure({statement, stay->visit_.start, stay->exclusive_}, rank);
        if (meter_) meter_->count_wait(statement, cause, rank, time.count());
        if (!timeline_) return;
        const int target = cause == osc::Cause::barrier ? osc::no_rank : rank;
        timeline_->add_wait(label_, in_world({statement, end - time.count(), end, target}), cause);
    });
}

void Recorder::follow_epochs(const Visit& visit, bool exclusive, std::span<const int> targets) {
    const Epoch epoch{visit.statement, visit.end, exclusive};
    const auto many = epochs_.find(on_many);
    if (visit.is_operation()) return;
    const auto open = [&](int key) {
        if (many != epochs_.end() && many->second.opening.call == Call::fence)
            end_epoch(on_many, visit.start);
        epochs_.insert_or_assign(key, epoch);
        if (!meter_) return;
        for (const int target : targets) meter_->begin_tenure(epoch, target);
    };
    switch (visit.statement.call) {
        case Call::lock: return open(visit.rank);
        case Call::post: return open(exposure);
        case Call::fence:
        case Call::start:
        case Call::lock_all: return open(on_many);
        case Call::unlock: return end_epoch(visit.rank, visit.end);
        case Call::wait:
        case Call::test: return end_epoch(exposure, visit.end);
        case Call::complete:
        case Call::unlock_all: return end_epoch(on_many, visit.end);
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
    if (meter_ && key != exposure)
        meter_->end_tenures(key == on_many ? std::nullopt : std::optional(key), end);
    epochs_.erase(found);
}

Visit Recorder::in_world(Visit visit) const noexcept {
    if (visit.rank != osc::no_rank) visit.rank = window_.member(visit.rank).world_rank;
    return visit;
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
    if (meter_) meter_->add_to(profile);
    meter_.reset();
    timeline_ = nullptr;
}

}  // namespace farside::insight
