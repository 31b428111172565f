#pragma once

#include "insight/profile/profile.hpp"

namespace farside::insight {

/// Charges the ranks' waits to those who caused them. Ranks keep only totals, so a wait is shared
/// out among the likely culprits, and not matched with one moment.
class Blame {
public:
    struct Charge {
        osc::WindowLabel window;
        osc::Cause cause;
        Line waited_in;
        int culprit;
        Line caused_in;

        auto operator<=>(const Charge&) const = default;  // NOLINT(modernize-use-nullptr)
    };
    struct Loss {
        Nanoseconds time = 0;
        std::vector<int> ranks;
    };

    void add(int rank, const osc::WindowLabel& window, const WindowUse<Line>& use);
    [[nodiscard]] std::map<Charge, Loss> charges() const;

private:
    struct Entry {
        int rank;
        Line line;
        bool exclusive;
        Nanoseconds time;
    };
    /// The waits for one thing, and the time for which ranks were in its way.
    struct Contention {
        std::vector<Entry> waits;
        std::vector<Entry> holds;
    };
    /// A cause, the rank whose lock or epoch it is about, and the window.
    using Subject = std::tuple<osc::Cause, int, osc::WindowLabel>;

    [[nodiscard]] std::vector<Entry> likely_culprits(const Subject& subject) const;
    void charge_latecomers(const osc::WindowLabel& window, const Contention& contention,
                           std::map<Charge, Loss>& charges) const;

    std::map<Subject, Contention> contentions_;
};

}  // namespace farside::insight
