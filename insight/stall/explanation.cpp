// Turns the ranks' statuses into a graph of who waits for whom, and the graph into words.

#include <algorithm>
#include <set>

#include "insight/stall/rank_status.hpp"
#include "opal/words.hpp"

namespace farside::insight {
namespace {

constexpr std::size_t most_waits_shown = 6;
constexpr std::size_t most_reasons_shown = 3;
constexpr std::size_t most_of_cycle_shown = 6;

using Claim = RankStatus::Claim;

/// Ranks that wait at one place for the same thing.
struct Waiters {
    const RankStatus::Wait* wait = nullptr;  ///< the longest of theirs
    Cause cause = Cause::transfer;
    bool exclusive = false;
    std::uint64_t barriers = 0;
    std::vector<int> ranks;
    std::vector<std::pair<int, std::string>> blockers;  ///< and what each has to do with it
    std::set<std::size_t> next;                         ///< the groups that the blockers are in
};

class WaitGraph {
public:
    explicit WaitGraph(const InquiryResult& result) : result_(result) {
        for (const RankStatus& status : result.statuses) by_rank_[status.rank] = &status;
        for (const RankStatus& status : result.statuses) index_claims(status);
        for (const RankStatus& status : result.statuses) {
            for (const RankStatus::Wait& wait : status.waits) join_group(status, wait);
        }
        for (Waiters& group : groups_) {
            find_blockers(group);
            for (const auto& [rank, role] : group.blockers) {
                if (const auto own = group_of_.find(rank); own != group_of_.end())
                    group.next.insert(own->second);
            }
        }
    }

    [[nodiscard]] std::string in_words(std::chrono::milliseconds least) const {
        const std::vector<std::size_t> cycle = find_cycle();
        const std::vector<std::size_t> order = in_order(cycle, least);
        std::string text =
            cycle.empty() ? "a long wait, which may be a hang:" : describe_cycle(cycle);
        for (std::size_t shown = 0; shown < std::min(order.size(), most_waits_shown); ++shown)
            text += describe(groups_[order[shown]]);
        std::vector<int> others;
        for (std::size_t rest = most_waits_shown; rest < order.size(); ++rest)
            std::ranges::copy(groups_[order[rest]].ranks, std::back_inserter(others));
        if (!others.empty()) text += "\nalso waiting: " + ranks_in_words(others);
        text += describe_pollers(result_, least);
        if (!result_.left.empty()) {
            text += concat("\nalready past MPI_Win_free: ", ranks_in_words(result_.left),
                           ". Do all ranks call MPI_Win_fence equally often?");
        }
        if (!result_.silent.empty()) {
            text += concat("\nno word yet from ", ranks_in_words(result_.silent),
                           ", perhaps stopped, cut off, or busy without a progress thread");
        }
        return concat(text, "\n", closing_words);
    }

private:
    struct Claimant {
        int rank;
        const Claim* claim;
    };

    [[nodiscard]] const RankStatus::Window* part_in(std::uint64_t window, int rank) const {
        const auto status = by_rank_.find(rank);
        if (status == by_rank_.end()) return nullptr;
        const auto part = status->second->windows.find(window);
        return part == status->second->windows.end() ? nullptr : &part->second;
    }

    void index_claims(const RankStatus& status) {
        for (const auto& [window, part] : status.windows) {
            for (const Claim& claim : part.claims) {
                const Claimant claimant{status.rank, &claim};
                for (const int target : claim.targets)
                    claimants_[{window, target}].push_back(claimant);
                if (claim.exclusive) writers_[window].push_back(claimant);
            }
        }
    }

    /// All whose claims bear on the lock that is waited for.
    [[nodiscard]] std::vector<Claimant> claimants_of(const RankStatus::Wait& wait) const {
        std::vector<Claimant> all;
        const auto add = [&](const auto& lists, const auto& key) {
            if (const auto found = lists.find(key); found != lists.end())
                std::ranges::copy(found->second, std::back_inserter(all));
        };
        add(claimants_, std::pair(wait.window, no_rank));
        wait.peer == no_rank ? add(writers_, wait.window)
                             : add(claimants_, std::pair(wait.window, wait.peer));
        return all;
    }

    void join_group(const RankStatus& status, const RankStatus::Wait& wait) {
        Waiters like;
        like.cause = wait.cause;
        int peer = wait.cause == Cause::complete ? status.rank : wait.peer;
        if (const RankStatus::Window* part = part_in(wait.window, status.rank);
            part && wait.cause == Cause::barrier) {
            like.barriers = part->barriers;
            peer = no_rank;
        } else if (part && (wait.cause == Cause::transfer || wait.cause == Cause::lock)) {
            for (const Claim& own : part->claims) {
                if (own.is_held || std::ranges::count(own.targets, wait.peer) == 0) continue;
                like.cause = Cause::lock;
                like.exclusive = own.exclusive;
            }
        }
        const auto [entry, is_new] = group_index_.try_emplace(
            {wait.window, like.cause, peer, like.barriers, like.exclusive, wait.where},
            groups_.size());
        if (is_new) groups_.push_back(std::move(like));
        Waiters& group = groups_[entry->second];
        if (is_new || wait.milliseconds > group.wait->milliseconds) group.wait = &wait;
        group.ranks.push_back(status.rank);
        group_of_.try_emplace(status.rank, entry->second);
    }

    void find_blockers(Waiters& group) const {
        const RankStatus::Wait& wait = *group.wait;
        if (group.cause == Cause::lock) return find_holders(group);
        if (group.cause == Cause::barrier || group.cause == Cause::complete) {
            for (const RankStatus& other : result_.statuses) {
                const RankStatus::Window* part = part_in(wait.window, other.rank);
                if (part && group.cause == Cause::barrier && part->barriers < group.barriers)
                    group.blockers.emplace_back(other.rank, "not there yet");
                if (part && group.cause == Cause::complete &&
                    std::ranges::binary_search(part->owed, group.ranks.front()))
                    group.blockers.emplace_back(other.rank, "not called yet");
            }
        } else if (wait.peer != no_rank && group.cause == Cause::post) {
            group.blockers.emplace_back(wait.peer, "not called yet");
        }
    }

    /// A shared claim that no holder is in the way of waits behind an exclusive one.
    void find_holders(Waiters& group) const {
        for (const bool holding : {true, false}) {
            for (const auto& [rank, claim] : claimants_of(*group.wait)) {
                const bool holds = claim->is_held;
                if (holds != holding || !(group.exclusive ? holds : claim->exclusive)) continue;
                const char* role = !holds             ? "asked for first, exclusively, by "
                                   : claim->exclusive ? "held exclusively since "
                                                      : "held shared since ";
                group.blockers.emplace_back(rank, role + claim->where);
            }
            if (!group.blockers.empty()) return;
        }
    }

    /// Strikes out the groups that can go on once others have. Each that is left leads to a cycle.
    [[nodiscard]] std::vector<std::size_t> find_cycle() const {
        std::vector<std::size_t> obstacles(groups_.size());
        std::vector<std::vector<std::size_t>> behind(groups_.size());
        std::vector<std::size_t> free;
        for (std::size_t index = 0; index < groups_.size(); ++index) {
            obstacles[index] = groups_[index].next.size();
            for (const std::size_t next : groups_[index].next) behind[next].push_back(index);
            if (obstacles[index] == 0) free.push_back(index);
        }
        for (std::size_t done = 0; done < free.size(); ++done) {
            for (const std::size_t waiter : behind[free[done]]) {
                if (--obstacles[waiter] == 0) free.push_back(waiter);
            }
        }
        if (free.size() == groups_.size()) return {};

        const auto is_stuck = [&](std::size_t index) { return obstacles[index] != 0; };
        std::size_t at = 0;
        while (!is_stuck(at)) ++at;
        std::vector<std::size_t> path;
        for (std::set<std::size_t> seen; seen.insert(at).second;
             at = *std::ranges::find_if(groups_[at].next, is_stuck))
            path.push_back(at);
        return {std::ranges::find(path, at), path.end()};
    }

    /// The cycle, and then each old wait with those that it leads to.
    [[nodiscard]] std::vector<std::size_t> in_order(std::vector<std::size_t> order,
                                                    std::chrono::milliseconds least) const {
        std::set<std::size_t> listed(order.begin(), order.end());
        for (std::size_t root = 0, followed = 0; root < groups_.size(); ++root) {
            if (std::cmp_greater_equal(groups_[root].wait->milliseconds, least.count()) &&
                listed.insert(root).second)
                order.push_back(root);
            for (; followed < order.size(); ++followed) {
                for (const std::size_t next : groups_[order[followed]].next) {
                    if (listed.insert(next).second) order.push_back(next);
                }
            }
        }
        return order;
    }

    [[nodiscard]] std::string describe_cycle(const std::vector<std::size_t>& cycle) const {
        std::vector<int> ranks;
        std::size_t before = cycle.back();
        for (const std::size_t index : cycle) {
            const auto is_in_it = [&](const auto& blocker) {
                const auto own = group_of_.find(blocker.first);
                return own != group_of_.end() && own->second == index;
            };
            ranks.push_back(std::ranges::find_if(groups_[before].blockers, is_in_it)->first);
            before = index;
        }
        std::string text = concat("deadlock: rank ", ranks.front(), " waits for ");
        for (std::size_t step = 1; step < std::min(ranks.size(), most_of_cycle_shown); ++step)
            text += concat("rank ", ranks[step], ", which waits for ");
        if (ranks.size() > most_of_cycle_shown)
            text += concat("a chain of ", ranks.size() - most_of_cycle_shown, " more, ending at ");
        const bool threaded = by_rank_.at(ranks.front())->threaded;
        return concat(text, "rank ", ranks.front(),
                      threaded ? ". Only another thread could end that." : ".");
    }

    [[nodiscard]] std::string describe(const Waiters& group) const {
        const RankStatus::Wait& wait = *group.wait;
        std::string text = concat("\n", ranks_in_words(group.ranks), ": ", wait.milliseconds / 1000,
                                  " s in ", wait.where, ", on ", wait.label, ", waiting for ",
                                  awaited_in_words(group.cause, wait.peer));
        std::map<std::pair<std::string, std::string>, std::vector<int>> alike;
        for (const auto& [rank, role] : group.blockers)
            alike[{role, activity_of(rank, wait.window)}].push_back(rank);
        if (group.cause == Cause::transfer && wait.peer != no_rank)
            alike[{"no answer yet", activity_of(wait.peer, wait.window)}].push_back(wait.peer);
        std::vector<int> others;
        for (std::size_t shown = 0; const auto& [reason, ranks] : alike) {
            if (shown++ >= most_reasons_shown) {
                std::ranges::copy(ranks, std::back_inserter(others));
            } else {
                text += concat("\n  ", reason.first, ": ", ranks_in_words(ranks), reason.second);
            }
        }
        return others.empty() ? text : concat(text, "\n  and ", ranks_in_words(others));
    }

    [[nodiscard]] std::string activity_of(int rank, std::uint64_t window) const {
        const auto found = by_rank_.find(rank);
        if (found == by_rank_.end()) return {};
        const RankStatus& status = *found->second;
        if (!status.waits.empty()) return ", now waiting in " + status.waits.front().where;
        if (status.polls()) return ", now polling in " + status.poll.where;
        if (!status.in_call.empty()) return ", now in " + status.in_call;
        const RankStatus::Window* part = part_in(window, rank);
        return concat(", now computing or in a call that doesn't poll",
                      part && !part->latest.empty() ? ", after " + part->latest : "");
    }

    const InquiryResult& result_;
    std::map<int, const RankStatus*> by_rank_;
    std::map<std::pair<std::uint64_t, int>, std::vector<Claimant>> claimants_;  ///< of each lock
    std::map<std::uint64_t, std::vector<Claimant>> writers_;                    ///< by window
    std::vector<Waiters> groups_;
    std::map<std::tuple<std::uint64_t, Cause, int, std::uint64_t, bool, std::string>, std::size_t>
        group_index_;
    std::map<int, std::size_t> group_of_;
};

}  // namespace

std::string awaited_in_words(Cause cause, int peer) {
    switch (cause) {
        case Cause::lock:
            return peer == no_rank ? "the locks on all ranks" : concat("the lock on rank ", peer);
        case Cause::barrier: return "all ranks to make that call";
        case Cause::post: return concat("MPI_Win_post by rank ", peer);
        case Cause::complete: return "MPI_Win_complete by its origins";
        case Cause::notification: return "a notification";
        default: return peer == no_rank ? "another thread" : concat("rank ", peer);
    }
}

std::string explain_stall(const InquiryResult& result, std::chrono::milliseconds least) {
    return WaitGraph(result).in_words(least);
}

}  // namespace farside::insight
