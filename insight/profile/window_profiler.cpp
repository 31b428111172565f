#include "insight/profile/window_profiler.hpp"

namespace farside::insight {

void WindowProfiler::count(const TimedCall& timed_call) {
    using osc::Call;
    constexpr std::uint64_t small = 1024;
    const Call call = timed_call.statement.call;
    Usage usage{1, timed_call.bytes, timed_call.end - timed_call.start};
    if (timed_call.is_operation()) {
        ++operations_;
        last_was_small_write_ =
            timed_call.bytes <= small && (call == call_of(osc::Kind::put, nullptr) ||
                                          call == call_of(osc::Kind::accumulate, nullptr));
    } else {
        const bool flushes = call == Call::flush || call == Call::flush_all;
        usage.lone_writes = std::exchange(operations_, 0) == 1 && last_was_small_write_ && flushes;
    }
    use_.statements[timed_call.statement] += usage;
    if (timed_call.rank == osc::no_rank) return;
    usage.calls = timed_call.is_operation() ? 1 : 0;
    targets_[timed_call.rank] += usage;
}

void WindowProfiler::count_wait(const Statement& statement, osc::Cause cause, int rank,
                                Nanoseconds time) {
    use_.statements[statement].waited += time;
    bool exclusive = true;
    if (cause == osc::Cause::barrier) rank = osc::no_rank;
    if (cause == osc::Cause::complete) rank = window_.rank();
    if (const auto own = holds_.find(rank); own != holds_.end()) {
        exclusive = own->second.exclusive;
        if (cause != osc::Cause::transfer) own->second.start += time;  // it had not yet begun
    }
    use_.waits[{statement, cause, rank, exclusive}] += time;
}

void WindowProfiler::end_holds(std::optional<int> rank, Nanoseconds end) {
    const auto [first, last] =
        rank ? holds_.equal_range(*rank) : std::pair(holds_.begin(), holds_.end());
    for (auto each = first; each != last; each = holds_.erase(each)) {
        const auto& [target, epoch] = *each;
        const osc::Cause cause =
            epoch.opening.call == osc::Call::start ? osc::Cause::complete : osc::Cause::lock;
        use_.holds[{epoch.opening, cause, target, epoch.exclusive}] +=
            end - std::min(end, epoch.start);
    }
}

void WindowProfiler::add_to(Profile& profile, const osc::WindowLabel& label) const {
    constexpr std::size_t most_labels = 1000;
    const bool has_room = profile.windows.size() < most_labels || profile.windows.contains(label);
    WindowUse<Line>& sum = profile.windows[has_room ? label : osc::WindowLabel{}];
    const auto line_of = [](const Statement& statement) {
        return Line{statement.call, lines::place_of(statement.site)};
    };
    const auto for_all = [&](const LockUse<Statement>& own) {
        const int rank = own.rank == osc::no_rank ? own.rank : window_.member(own.rank).world_rank;
        return LockUse<Line>{line_of(own.where), own.cause, rank, own.exclusive};
    };
    for (const auto& [statement, usage] : use_.statements)
        sum.statements[line_of(statement)] += usage;
    for (const auto& [lock_use, time] : use_.waits) sum.waits[for_all(lock_use)] += time;
    for (const auto& [lock_use, time] : use_.holds) sum.holds[for_all(lock_use)] += time;
    for (const auto& [rank, usage] : targets_) {
        const osc::Inspector::Member member = window_.member(rank);
        profile.targets[member.world_rank] += usage;
        if (flavor_ == osc::Flavor::create && member.is_neighbour && !member.is_mapped)
            sum.operations_on_heap += usage.calls;
    }
}

}  // namespace farside::insight
