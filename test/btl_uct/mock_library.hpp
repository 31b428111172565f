#pragma once

// Dresses UCX's posix transport up as InfiniBand adapters. Data really moves, but reads and atomics
// stay unfinished until the test says otherwise.

#include <uct/api/uct.h>

#include <deque>
#include <map>
#include <string>
#include <vector>

namespace farside::btl::uct::test {

struct MockLibrary {
    std::map<std::string, std::vector<std::string>> adapters;  ///< and each one's transports
    bool dc_reports_failures = true;
    unsigned refusals = 0;  ///< how many of the next reads find no room

    std::string opened;    ///< the transport of each interface, as in "rc_mlx5 ud_verbs "
    std::string settings;  ///< each that was changed, as in "IB_RX_QUEUE_LEN=256 "
    std::string posts;     ///< as in "write fence read "
    std::deque<uct_completion_t*> unfinished;

    /// Ends the oldest unfinished post.
    void finish(ucs_status_t status = UCS_OK);
};

extern MockLibrary library;

}  // namespace farside::btl::uct::test
