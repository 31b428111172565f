#pragma once

#include <unordered_map>

#include "insight/profile/profile.hpp"

namespace farside::insight {

/// Takes one window's figures. Ranks are the window's. Its owner serialises calls.
class WindowProfiler {
public:
    WindowProfiler(const osc::Inspector& window, osc::Flavor flavor) noexcept
        : window_(window), flavor_(flavor) {}

    void count(const TimedCall& timed_call);
    void count_wait(const Statement& statement, osc::Cause cause, int rank, Nanoseconds time);
    /// From now on others may be waiting for this rank, on account of `rank`.
    void begin_hold(const Epoch& epoch, int rank) { holds_.try_emplace(rank, epoch); }
    void end_holds(std::optional<int> rank, Nanoseconds end);

    void add_to(Profile& profile, const osc::WindowLabel& label) const;

private:
    const osc::Inspector& window_;
    osc::Flavor flavor_;
    WindowUse<Statement> use_;
    std::unordered_map<int, Usage> targets_;
    std::map<int, Epoch> holds_;
    std::uint64_t operations_ = 0;  ///< since the last call of another kind
    bool last_was_small_write_ = false;
};

}  // namespace farside::insight
