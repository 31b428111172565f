#pragma once

// Stands in for libfabric's providers on hardware that the tests don't have. It records what is
// asked of it, and moves no data.

#include <rdma/fabric.h>

#include <cstdint>
#include <deque>
#include <set>
#include <string>
#include <vector>

namespace farside::btl::ofi::test {

struct MockLibrary {
    std::uint32_t version = FI_VERSION(2, 6);
    /// Each is "PROVIDER/DOMAIN": "cxi/cxi0", "efa/rdmap0s6-rdm", "opx/hfi1_0", "verbs/mlx5_0".
    std::vector<std::string> domains;
    bool efa_reads = true;  ///< in hardware
    bool efa_writes = true;
    bool efa_is_early = false;  ///< of the first two generations
    bool has_free_context = true;
    unsigned refusals = 0;  ///< how many of the next transfers get -FI_EAGAIN

    std::uint32_t version_asked = 0;
    std::set<std::string> settings;  ///< "descriptors", "no key cache", "wait descriptor"
    int bound_regions = 0;
    /// A word for each post, as in "write+more", and "!" if it lacked a descriptor that cxi needs.
    std::string posts;
    std::deque<void*> unfinished;  ///< the contexts of those posts

    /// Ends the oldest unfinished posts.
    void finish(std::size_t count, int error = 0);
    std::deque<std::pair<void*, int>> finished;
};

extern MockLibrary library;

}  // namespace farside::btl::ofi::test
