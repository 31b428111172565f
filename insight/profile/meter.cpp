#include "insight/profile/meter.hpp"

namespace farside::insight {

void Meter::count(const Visit& visit) {
    using osc::Call;
    constexpr std::uint64_t small = 1024;
    const Call call = visit.statement.call;
    Usage usage{1, visit.bytes, visit.end - visit.start};
    if (visit.is_operation()) {
        ++operations_;
        last_was_small_write_ =
            visit.bytes <= small && (call == call_of(osc::Kind::put, nullptr) ||
                                     call == call_of(osc::Kind::accumulate, nullptr));
    } else {
        const bool flushes = call == Call::flush || call == Call::flush_all;
        usage.lone_writes = std::exchange(operations_, 0) == 1 && last_was_small_write_ && flushes;
    }
    use_.statements[visit.statement] += usage;
    if (visit.rank == osc::no_rank) return;
    usage.calls = visit.is_operation() ? 1 : 0;
    targets_[visit.rank] += usage;
}

void Meter::count_wait(const Statement& statement, osc::Cause cause, int rank, Nanoseconds time) {
    use_.statements[statement].waited += time;
    bool exclusive = true;
    if (cause == osc::Cause::barrier) rank = osc::no_rank;
    if (cause == osc::Cause::complete) rank = window_.rank();
    if (const auto own = tenures_.find(rank); own != tenures_.end()) {
        exclusive = own->second.exclusive;
        if (cause != osc::Cause::transfer) own->second.start += time;  // it had not yet begun
    }
    use_.waits[{statement, cause, rank, exclusive}] += time;
}

void Meter::end_tenures(std::optional<int> rank, Nanoseconds end) {
    const auto [first, last] =
        rank ? tenures_.equal_range(*rank) : std::pair(tenures_.begin(), tenures_.end());
    for (auto each = first; each != last; each = tenures_.erase(each)) {
        const auto& [target, epoch] = *each;
        const osc::Cause cause =
            epoch.opening.call == osc::Call::start ? osc::Cause::complete : osc::Cause::lock;
        use_.tenures[{epoch.opening, cause, target, epoch.exclusive}] +=
            end - std::min(end, epoch.start);
    }
}

void Meter::add_to(Profile& profile) const {
    constexpr std::size_t most_labels = 1000;
    const osc::WindowLabel label = window_.label();
    const bool has_room = profile.windows.size() < most_labels || profile.windows.contains(label);
    WindowUse<Line>& sum = profile.windows[has_room ? label : osc::WindowLabel{}];
    const auto line_of = [](const Statement& statement) {
        return Line{statement.call, lines::place_of(statement.site)};
    };
    const auto for_all = [&](const Dealing<Statement>& own) {
        const int rank = own.rank == osc::no_rank ? own.rank : window_.member(own.rank).world_rank;
        return Dealing<Line>{line_of(own.where), own.cause, rank, own.exclusive};
    };
    for (const auto& [statement, usage] : use_.statements)
        sum.statements[line_of(statement)] += usage;
    for (const auto& [dealing, time] : use_.waits) sum.waits[for_all(dealing)] += time;
    for (const auto& [dealing, time] : use_.tenures) sum.tenures[for_all(dealing)] += time;
    for (const auto& [rank, usage] : targets_) {
        const osc::Inspector::Member member = window_.member(rank);
        profile.targets[member.world_rank] += usage;
        if (flavor_ == osc::Flavor::create && member.is_neighbour && !member.is_mapped)
            sum.operations_on_heap += usage.calls;
    }
}

}  // namespace farside::insight
