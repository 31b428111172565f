#include "insight/check/exposure.hpp"

#include <deque>

namespace farside::insight {
namespace {

struct Declared {
    int origin;
    Use use;
    const std::string* statement;
};

void find_races(Findings& findings, const osc::Inspector& window, const ExposureEpoch& exposure,
                std::span<const EpochSummary> summaries) {
    AccessMap<Declared> accesses;
    std::deque<Declared> all;
    for (const EpochSummary& summary : summaries) {
        for (const auto& [index, access] : summary.entries) {
            Declared& next = all.emplace_back(
                Declared{summary.origin, access.use, &summary.statements.at(index)});
            const auto conflict = accesses.find(
                access, [&](const Declared& other) { return other.origin != next.origin; });
            accesses.add(access, next);
            if (!conflict) continue;
            const Declared& other = *conflict->other;
            const auto [first, second] = std::minmax(*other.statement, *next.statement);
            findings.report("race on ", first + second, [&] {
                return concat(window.label().in_words(), ", at ",
                              bytes_in_words(conflict->bytes, exposure.dynamic), " of rank ",
                              findings.world_rank, ":",
                              use_in_words(other.origin, other.use, *other.statement),
                              use_in_words(next.origin, next.use, *next.statement),
                              "\nBoth are in the epoch that ends in ",
                              exposure.closing.statement.in_words(), ".",
                              conflict->both_atomic ? unlike_elements : "");
            });
        }
    }
}

void check_assertions(Findings& findings, const osc::Inspector& window,
                      const ExposureEpoch& exposure, const EpochSummary& theirs) {
    const auto refute = [&](const char* mode, const Asserted& own, bool given,
                            const std::string& why) {
        findings.report("false assertion on ", mode + own.statement.in_words(), [&] {
            return concat(window.label().in_words(), ":\nrank ", findings.world_rank,
                          given ? " gives " : " lacks ", mode, " in ", own.statement.in_words(),
                          "\nbut rank ", theirs.origin, why);
        });
    };
    const auto must_agree = [&](const char* mode, const Asserted& own,
                                bool osc::Assertions::*flag) {
        const bool given = own.assertions.*flag;
        if (given != theirs.assertions.*flag)
            refute(mode, own, given,
                   (given ? " lacks it in " : " gives it in ") + theirs.asserted_in);
    };
    if (theirs.fence == 0) {
        must_agree("MPI_MODE_NOCHECK", exposure.opening, &osc::Assertions::no_check);
    } else {
        must_agree("MPI_MODE_NOPRECEDE", exposure.closing, &osc::Assertions::no_precede);
        must_agree("MPI_MODE_NOSUCCEED", exposure.closing, &osc::Assertions::no_succeed);
    }
    if (!exposure.opening.assertions.no_put) return;
    for (const auto& [index, access] : theirs.entries) {
        if (writes(access.use) && !access.blocks.empty())
            return refute(
                "MPI_MODE_NOPUT", exposure.opening, true,
                concat(" writes ", bytes_in_words(access.blocks.front(), exposure.dynamic), " in ",
                       theirs.statements.at(index)));
    }
}

}  // namespace

void judge(Findings& findings, const osc::Inspector& window, const ExposureEpoch& exposure,
           std::span<const EpochSummary> summaries) {
    if (exposure.look_for_races && summaries.size() > 1)
        find_races(findings, window, exposure, summaries);
    for (const EpochSummary& each : summaries) check_assertions(findings, window, exposure, each);
}

}  // namespace farside::insight
