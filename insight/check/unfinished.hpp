#pragma once

#include <deque>

#include "insight/check/casebook.hpp"

namespace farside::insight {

/// This rank's unfinished operations on one window: checks them against each other, and watches
/// their buffers. Calls need the casebook's mutex.
class Unfinished : NonMovable {
public:
    struct Target {
        std::deque<Deed> deeds;
        Ledger<Deed> ledger;
    };

    Unfinished(Casebook& book, const osc::Inspector& window, bool dynamic) noexcept
        : book_(book), window_(window), dynamic_(dynamic) {}
    ~Unfinished();

    /// Its result must have arrived. Unless `keep`, later ones aren't checked against it.
    void add(Deed deed, bool keep);
    /// Ends those on `rank`, or all of them, and sees whether their buffers were left alone.
    void complete(std::optional<int> rank, const Statement& by);
    [[nodiscard]] const std::map<int, Target>& by_rank() const noexcept { return targets_; }

    /// Notifications order operations in ways that the checker doesn't see.
    bool targets_are_ordered = false;

private:
    void check_target(const Deed& deed, const Target& target);
    void check_buffers(Deed& deed);
    void check_untouched(const Deed& deed, const Statement& by);
    void forget(const Target& target) noexcept;

    Casebook& book_;
    const osc::Inspector& window_;
    bool dynamic_;
    std::map<int, Target> targets_;
};

}  // namespace farside::insight
