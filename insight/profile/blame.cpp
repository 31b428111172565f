#include "insight/profile/blame.hpp"

#include <algorithm>

namespace farside::insight {
namespace {

using osc::Cause;

constexpr std::size_t most_culprits = 8;

void charge(std::map<Blame::Charge, Blame::Loss>& charges, const Blame::Charge& to, int rank,
            Nanoseconds time) {
    if (time == 0) return;
    Blame::Loss& loss = charges[to];
    loss.time += time;
    loss.ranks.push_back(rank);
}

}  // namespace

void Blame::add(int rank, const osc::WindowLabel& window, const WindowUse<Line>& use) {
    for (const auto& [wait, time] : use.waits) {
        if (wait.cause != Cause::transfer && wait.cause != Cause::notification)
            contentions_[{wait.cause, wait.rank, window}].waits.push_back(
                {rank, wait.where, wait.exclusive, time});
    }
    for (const auto& [hold, time] : use.holds) {
        contentions_[{hold.cause, hold.rank, window}].holds.push_back(
            {rank, hold.where, hold.exclusive, time});
        // MPI_Win_lock_all is aimed at no rank, and waits for any exclusive lock.
        if (hold.cause == Cause::lock && hold.exclusive)
            contentions_[{Cause::lock, osc::no_rank, window}].holds.push_back(
                {rank, hold.where, true, time});
    }
    for (const auto& [line, usage] : use.statements) {
        if (line.call == osc::Call::post)
            contentions_[{Cause::post, rank, window}].holds.push_back(
                {rank, line, true, usage.calls});
        if (line.call == osc::Call::fence || line.call == osc::Call::free)
            contentions_[{Cause::barrier, osc::no_rank, window}].holds.push_back(
                {rank, line, true, usage.waited});
    }
}

/// Ranks may know a window by different labels, so if nobody else has used this one, any will do.
std::vector<Blame::Entry> Blame::likely_culprits(const Subject& subject) const {
    const auto& [cause, rank, window] = subject;
    const Contention& contention = contentions_.at(subject);
    std::vector<Entry> entries = contention.holds;
    if (const auto all = contentions_.find({Cause::lock, osc::no_rank, window});
        cause == Cause::lock && rank != osc::no_rank && all != contentions_.end()) {
        std::ranges::copy_if(all->second.holds, std::back_inserter(entries),
                             [](const Entry& each) { return !each.exclusive; });
    }
    const auto is_waiters = [&](const Entry& each) {
        return each.rank == contention.waits[0].rank;
    };
    if (std::ranges::all_of(entries, is_waiters)) {
        for (auto other = contentions_.lower_bound({cause, rank, {}});
             other != contentions_.end() && other->first < Subject(cause, rank + 1, {}); ++other) {
            if (other->first != subject)
                std::ranges::copy(other->second.holds, std::back_inserter(entries));
        }
    }
    // Exclusive holders are in everybody's way, so the longest of each kind are kept. The
    // share of the rest is charged to nobody.
    std::ranges::sort(entries, std::greater(), &Entry::time);
    std::array<std::size_t, 2> kept{};
    std::array rest{Entry{osc::no_rank, {}, false, 0}, Entry{osc::no_rank, {}, true, 0}};
    std::erase_if(entries, [&](const Entry& each) {
        const std::size_t kind = each.exclusive ? 1 : 0;
        if (++kept[kind] <= most_culprits) return false;
        rest[kind].time += each.time;
        return true;
    });
    entries.insert(entries.end(), rest.begin(), rest.end());
    return entries;
}

/// Whoever waited least at a collective call came last. One that never made the call from that line
/// is taken to have met it from its own.
void Blame::charge_latecomers(const osc::WindowLabel& window, const Contention& contention,
                              std::map<Charge, Loss>& charges) const {
    std::map<Line, const Entry*> latest;
    for (const Entry& wait : contention.waits) {
        const auto [known, is_new] = latest.try_emplace(wait.line);
        if (is_new) {
            std::map<int, const Entry*> by_rank;
            for (const Entry& each : contention.holds) {
                if (each.line.call != wait.line.call) continue;
                const Entry*& own = by_rank[each.rank];
                if (!own || each.line == wait.line ||
                    (own->line != wait.line && each.time > own->time))
                    own = &each;
            }
            for (const auto& [rank, each] : by_rank) {
                if (!known->second || each->time < known->second->time) known->second = each;
            }
        }
        if (const Entry* culprit = known->second; culprit && culprit->rank != wait.rank) {
            charge(charges, {window, Cause::barrier, wait.line, culprit->rank, culprit->line},
                   wait.rank, wait.time - std::min(wait.time, culprit->time));
        }
    }
}

std::map<Blame::Charge, Blame::Loss> Blame::charges() const {
    std::map<Charge, Loss> charges;
    for (const auto& [subject, contention] : contentions_) {
        const auto& [cause, rank, window] = subject;
        if (contention.waits.empty()) continue;
        if (cause == Cause::barrier) {
            charge_latecomers(window, contention, charges);
            continue;
        }
        const std::vector<Entry> culprits = likely_culprits(subject);
        for (const Entry& wait : contention.waits) {
            const auto weight = [&](const Entry& other) {
                const bool in_way = other.rank != wait.rank && (other.exclusive || wait.exclusive);
                return in_way ? static_cast<double>(other.time) : 0;
            };
            double total = 0;
            for (const Entry& other : culprits) total += weight(other);
            for (const Entry& other : culprits) {
                if (weight(other) == 0 || other.rank == osc::no_rank) continue;
                charge(charges, {window, cause, wait.line, other.rank, other.line}, wait.rank,
                       static_cast<Nanoseconds>(static_cast<double>(wait.time) * weight(other) /
                                                total));
            }
        }
    }
    return charges;
}

}  // namespace farside::insight
