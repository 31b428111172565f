#pragma once

// Races between origins, and false assertions, in fence and exposure epochs. Before an origin
// closes its epoch it declares to each target what it did there, and the target compares.

#include "insight/check/findings.hpp"
#include "mca/codec.hpp"

namespace farside::insight {

struct EpochSummary {
    struct Entry {
        std::uint32_t statement = 0;  ///< an index
        Access access;
        FARSIDE_FIELDS(statement, access.use, access.element, access.blocks)
    };

    std::uint64_t fence = 0;  ///< the number of the one that closes the epoch; 0 for a start's
    /// Of that fence or start, and where it is.
    osc::Assertions assertions;
    std::string asserted_in;
    std::vector<std::string> statements;
    std::vector<Entry> entries;
    int origin = 0;  ///< in MPI_COMM_WORLD
    FARSIDE_FIELDS(fence, assertions.no_check, assertions.no_precede, assertions.no_succeed,
                   asserted_in, statements, entries, origin)
};

/// A call of the target's own, with its assertions.
struct Asserted {
    Statement statement{};
    osc::Assertions assertions;
};

struct ExposureEpoch {
    Asserted opening;  ///< the earlier fence, or the post
    Asserted closing;
    bool dynamic;
    bool look_for_races;
};

/// Needs the findings's mutex.
void judge(Findings& findings, const osc::Inspector& window, const ExposureEpoch& exposure,
           std::span<const EpochSummary> summaries);

}  // namespace farside::insight
