#pragma once

#include <deque>

#include "insight/check/findings.hpp"

namespace farside::insight {

/// This rank's unfinished operations on one window: checks them against each other, and watches
/// their buffers. Calls need the findings's mutex.
class Unfinished : NonMovable {
public:
    struct Target {
        std::deque<IssuedOperation> operations;
        AccessMap<IssuedOperation> accesses;
    };

    Unfinished(Findings& findings, const osc::Inspector& window, bool dynamic) noexcept
        : findings_(findings), window_(window), dynamic_(dynamic) {}
    ~Unfinished();

    /// Its result must have arrived. Unless `keep`, later ones aren't checked against it.
    void add(IssuedOperation operation, bool keep);
    /// Ends those on `rank`, or all of them, and sees whether their buffers were left alone.
    void complete(std::optional<int> rank, const Statement& by);
    [[nodiscard]] const std::map<int, Target>& by_rank() const noexcept { return targets_; }

    /// Notifications order operations in ways that the checker doesn't see.
    bool targets_are_ordered = false;

private:
    void check_target(const IssuedOperation& operation, const Target& target);
    void check_buffers(IssuedOperation& operation);
    void check_untouched(const IssuedOperation& operation, const Statement& by);
    void forget(const Target& target) noexcept;

    Findings& findings_;
    const osc::Inspector& window_;
    bool dynamic_;
    std::map<int, Target> targets_;
};

}  // namespace farside::insight
