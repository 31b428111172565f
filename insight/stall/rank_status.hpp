#pragma once

// What a rank says of itself when another has waited too long. Ranks are MPI_COMM_WORLD's.

#include "mca/codec.hpp"
#include "mca/inspection.hpp"

namespace farside::insight {

using osc::Cause;
using osc::no_rank;

struct RankStatus {
    struct Wait {
        std::uint64_t window = 0;
        Cause cause = Cause::transfer;
        int peer = no_rank;
        std::uint64_t milliseconds = 0;
        std::string where;  ///< "MPI_Win_fence at halo.c:12"
        std::string label;
        FARSIDE_FIELDS(window, cause, peer, milliseconds, where, label)
    };

    /// The latest call that was seen of those that programs repeat.
    struct Poll {
        std::uint64_t window = 0;
        int target = no_rank;
        std::uint64_t milliseconds = 0;  ///< for which the rank has done nothing else, up to now
        std::uint64_t age_milliseconds = 0;
        std::string where;  ///< empty if there was none
        FARSIDE_FIELDS(window, target, milliseconds, age_milliseconds, where)
    };

    /// Locks that one call has asked for.
    struct Claim {
        bool is_held = false;
        bool exclusive = false;
        std::string where;
        std::vector<int> targets;  ///< no_rank for MPI_Win_lock_all
        FARSIDE_FIELDS(is_held, exclusive, where, targets)
    };

    struct Window {
        std::uint64_t barriers = 0;  ///< that the rank has entered
        std::string latest;          ///< the last call that opened an epoch
        std::vector<Claim> claims;
        std::vector<int> owed;  ///< targets that have posted, and await this rank's complete
        osc::WindowLabel label;
        FARSIDE_FIELDS(barriers, latest, claims, owed, label)
    };

    int rank = 0;
    bool threaded = false;
    std::string in_call;  ///< the MPI's own that it was found in, if any, and where
    std::vector<Wait> waits;
    std::map<std::uint64_t, Window> windows;  ///< by an identity that all their ranks share
    Poll poll;
    /// In a comparison, a hash of all that would show progress; 0 if the rank may be making some.
    std::uint64_t state = 0;
    bool has_unseen_memory = false;  ///< which that hash leaves out
    bool polls_by_atomics = false;
    FARSIDE_FIELDS(rank, threaded, in_call, waits, windows, poll, state, has_unseen_memory,
                   polls_by_atomics)

    [[nodiscard]] bool polls() const noexcept { return poll.milliseconds != 0; }
};

inline std::uint64_t in_milliseconds(std::chrono::nanoseconds time) noexcept {
    return std::chrono::floor<std::chrono::milliseconds>(time).count();
}

/// What an inquiry among a window's ranks has found.
struct InquiryResult {
    std::vector<RankStatus> statuses;  ///< the inquirer's first
    std::vector<int> left;             ///< have freed the window
    std::vector<int> silent;
};

/// Who waits for whom, and why, in a few lines however many ranks there are. It starts from the
/// waits that are at least `least` old.
std::string explain_stall(const InquiryResult& result, std::chrono::milliseconds least);
/// Who polls what, in a few lines, when all ranks have only polled or waited for that long.
std::string explain_polling(const InquiryResult& result, std::chrono::seconds unchanged);
/// Every rank, for farside-status. Each line comes after a newline.
std::string describe_ranks(const InquiryResult& result);

// Parts of those.
/// The ranks that have polled for at least that long. Each line comes after a newline.
std::string describe_pollers(const InquiryResult& result, std::chrono::milliseconds least);
std::string awaited_in_words(Cause cause, int peer);
inline constexpr std::string_view closing_words =
    "The job goes on. osc_farside_stall_seconds sets when this is said.";

}  // namespace farside::insight
