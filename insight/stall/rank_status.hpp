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
        FARSIDE_FIELDS(barriers, latest, claims, owed)
    };

    int rank = 0;
    bool threaded = false;
    std::string in_call;  ///< the MPI's own that it was found in, if any, and where
    std::vector<Wait> waits;
    std::map<std::uint64_t, Window> windows;  ///< by an identity that all their ranks share
    FARSIDE_FIELDS(rank, threaded, in_call, waits, windows)
};

/// What an inquiry among a window's ranks has found.
struct InquiryResult {
    std::vector<RankStatus> statuses;  ///< the inquirer's first
    std::vector<int> left;             ///< have freed the window
    std::vector<int> silent;
};

/// Who waits for whom, and why, in a few lines however many ranks there are. It starts from the
/// waits that are at least `least` old.
std::string explain_stall(const InquiryResult& result, std::chrono::milliseconds least);

}  // namespace farside::insight
