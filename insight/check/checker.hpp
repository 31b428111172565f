#pragma once

#include "insight/check/exposure.hpp"
#include "insight/check/unfinished.hpp"

namespace farside::insight {

/// Looks for races and false assertions on one window. Thread-safe.
class Checker {
public:
    Checker(Findings& findings, osc::Window& window, osc::Flavor flavor) noexcept
        : findings_(findings),
          window_(window),
          dynamic_(flavor == osc::Flavor::dynamic),
          unfinished_(findings, window.inspector(), dynamic_) {}

    void after_operation(const Statement& statement, const Arguments& arguments,
                         const osc::Extras* extras);
    /// Before any call that completes operations on `rank`, or on all.
    void before_completion(const Statement& statement, std::optional<int> rank);
    void after_counters_made();

    void before_fence(const Asserted& fence);
    void after_fence(const Asserted& fence);
    void after_start(const Asserted& start) { start_ = start; }
    void before_complete(const Statement& complete);
    void after_post(const Asserted& post) { exposed_by_ = post; }
    void after_wait(const Statement& wait);

    /// For MPI_Finalize, with an epoch that is still open if there is one.
    void at_finalize(const Statement* opening);

private:
    void declare(const Asserted& call, std::uint64_t fence, const Statement& closing);
    void judge_epoch(const Asserted& closing, std::uint64_t fence);

    Findings& findings_;
    osc::Window& window_;
    bool dynamic_;
    Unfinished unfinished_;
    std::uint64_t fences_ = 0;
    Asserted start_;
    Asserted exposed_by_;
    std::vector<EpochSummary> received_;  ///< some may be for the next fence
};

}  // namespace farside::insight
