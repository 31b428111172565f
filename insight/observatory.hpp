#pragma once

#include <set>

#include "insight/check/casebook.hpp"
#include "insight/profile/profile.hpp"
#include "insight/timeline.hpp"
#include "mca/insight.hpp"

namespace farside::insight {

class WatchedWindow;

/// What a process's watched windows share.
struct Observatory {
    explicit Observatory(const Wishes& wanted) : wishes(wanted), timeline(wanted.world_rank) {
        casebook.world_rank = wanted.world_rank;
    }

    const Wishes wishes;
    Casebook casebook;
    Timeline timeline;
    std::mutex mutex;  ///< for these two
    std::set<WatchedWindow*> windows;
    Profile profile;
};

}  // namespace farside::insight
