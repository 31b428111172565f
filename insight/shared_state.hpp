#pragma once

#include <set>

#include "insight/check/findings.hpp"
#include "insight/profile/profile.hpp"
#include "insight/timeline.hpp"
#include "mca/insight.hpp"

namespace farside::insight {

class WatchedWindow;

/// What a process's watched windows share.
struct SharedState {
    explicit SharedState(const Options& wanted) : options(wanted), timeline(wanted.world_rank) {
        findings.world_rank = wanted.world_rank;
    }

    const Options options;
    const Nanoseconds start = now();
    Findings findings;
    Timeline timeline;
    std::mutex mutex;  ///< for these two
    std::set<WatchedWindow*> windows;
    Profile profile;
};

}  // namespace farside::insight
