// Puts the ranks' statuses into words as they are, with no search for who waits for whom.

#include <algorithm>

#include "insight/stall/rank_status.hpp"
#include "opal/words.hpp"

namespace farside::insight {
namespace {

constexpr std::size_t most_polls_shown = 6;
constexpr std::size_t most_idle_windows_shown = 4;

/// Texts, each with the ranks that it is true of, in the order in which they first came.
class RankGroups {
public:
    void add(int rank, const std::string& text, std::uint64_t milliseconds = 0) {
        const auto [entry, is_new] = index_.try_emplace(text, groups_.size());
        if (is_new) groups_.push_back({text, {}, milliseconds});
        Group& group = groups_[entry->second];
        group.ranks.push_back(rank);
        group.milliseconds = std::min(group.milliseconds, milliseconds);
    }

    /// Each after a newline, with its shortest time in front if it has one.
    [[nodiscard]] std::string in_words(std::size_t most = SIZE_MAX) const {
        std::string text;
        std::vector<int> others;
        for (std::size_t shown = 0; const Group& group : groups_) {
            if (shown++ >= most) {
                others.insert(others.end(), group.ranks.begin(), group.ranks.end());
                continue;
            }
            text += concat("\n", ranks_in_words(group.ranks), ": ",
                           group.milliseconds == 0 ? "" : concat(group.milliseconds / 1000, " s "),
                           group.text);
        }
        return others.empty() ? text : concat(text, "\nand ", ranks_in_words(others));
    }

private:
    struct Group {
        std::string text;
        std::vector<int> ranks;
        std::uint64_t milliseconds;
    };

    std::vector<Group> groups_;
    std::map<std::string, std::size_t> index_;
};

/// A rank knows a window's name only once it has waited or polled there, so any rank's will do.
class WindowLabels {
public:
    explicit WindowLabels(const InquiryResult& result) {
        for (const RankStatus& status : result.statuses) {
            for (const auto& [window, part] : status.windows) {
                osc::WindowLabel& label = labels_.try_emplace(window, part.label).first->second;
                if (label.name.empty()) label.name = part.label.name;
            }
        }
    }

    [[nodiscard]] std::string of(std::uint64_t window) const {
        const auto found = labels_.find(window);
        return found == labels_.end() ? "a window" : found->second.in_words();
    }

private:
    std::map<std::uint64_t, osc::WindowLabel> labels_;
};

std::vector<const RankStatus*> by_rank(const InquiryResult& result) {
    std::vector<const RankStatus*> statuses;
    statuses.reserve(result.statuses.size());
    for (const RankStatus& status : result.statuses) statuses.push_back(&status);
    std::ranges::stable_sort(statuses, {}, &RankStatus::rank);
    return statuses;
}

std::string describe_poll(const RankStatus& status, const WindowLabels& labels) {
    const int target = status.poll.target;
    return concat("polling ",
                  target == no_rank       ? ""
                  : target == status.rank ? "its own part of "
                                          : concat("rank ", target, "'s part of "),
                  labels.of(status.poll.window), ", in ", status.poll.where);
}

void add_windows(std::string& text, const RankStatus& status, const WindowLabels& labels) {
    std::size_t idle = 0;
    for (const auto& [window, part] : status.windows) {
        for (const RankStatus::Claim& claim : part.claims) {
            if (!claim.is_held) continue;
            text += concat(
                "\n  holds ", claim.exclusive ? "an exclusive" : "a shared", " lock on ",
                claim.targets == std::vector{no_rank} ? "all ranks" : ranks_in_words(claim.targets),
                " of ", labels.of(window), ", since ", claim.where);
        }
        if (part.claims.empty() && !part.latest.empty() && idle++ < most_idle_windows_shown)
            text += concat("\n  last epoch on ", labels.of(window), ": ", part.latest);
    }
    if (idle > most_idle_windows_shown)
        text += concat("\n  and epochs on ", idle - most_idle_windows_shown, " more windows");
}

}  // namespace

std::string describe_pollers(const InquiryResult& result, std::chrono::milliseconds least) {
    const WindowLabels labels(result);
    RankGroups groups;
    for (const RankStatus* status : by_rank(result)) {
        if (status->polls() && status->waits.empty() &&
            status->poll.milliseconds >= in_milliseconds(least))
            groups.add(status->rank, describe_poll(*status, labels), status->poll.milliseconds);
    }
    return groups.in_words(most_polls_shown);
}

std::string explain_polling(const InquiryResult& result, std::chrono::seconds unchanged) {
    RankGroups others;
    for (const RankStatus* status : by_rank(result)) {
        if (!status->polls()) others.add(status->rank, "in " + status->in_call);
    }
    return concat("a long poll, which may be a hang: no window has changed for ", unchanged.count(),
                  " s, and all ranks poll or wait.", describe_pollers(result, {}),
                  others.in_words(most_polls_shown), "\n", closing_words);
}

std::string describe_ranks(const InquiryResult& result) {
    const WindowLabels labels(result);
    RankGroups groups;
    for (const RankStatus* status : by_rank(result)) {
        std::string text;
        std::uint64_t time = 0;
        for (const RankStatus::Wait& wait : status->waits) {
            text += concat(text.empty() ? "" : "\n  and ", "in ", wait.where, ", on ",
                           labels.of(wait.window), ", waiting for ",
                           awaited_in_words(wait.cause, wait.peer));
            time = std::max(time, wait.milliseconds);
        }
        if (text.empty() && status->polls()) {
            text = describe_poll(*status, labels);
            time = status->poll.milliseconds;
        } else if (text.empty()) {
            text = status->in_call.empty() ? "computing, or in a call that doesn't poll"
                                           : "in " + status->in_call;
        }
        add_windows(text, *status, labels);
        if (!status->polls() && !status->poll.where.empty())
            text += concat("\n  last seen in ", status->poll.where, ", ",
                           status->poll.age_milliseconds / 1000, " s ago");
        groups.add(status->rank, text, time);
    }
    for (const int rank : result.left) groups.add(rank, "past MPI_Win_free");
    for (const int rank : result.silent)
        groups.add(rank, "no answer; perhaps stopped, cut off, or busy without a progress thread");
    return groups.in_words();
}

}  // namespace farside::insight
