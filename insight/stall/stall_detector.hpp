#pragma once

#include <list>
#include <set>

#include "insight/stall/rank_status.hpp"

namespace farside::insight {

/// When a wait on a window has lasted too long, this asks its ranks for their status, and explains
/// what they say. Those that it has asked then keep quiet. An inquiry spreads from rank to rank
/// over the connections that there are, and never opens one.
class StallDetector final : public osc::StallMonitor {
    OBJ_CLASS(StallDetector, osc::StallMonitor);

public:
    StallDetector(osc::WindowState& window, std::chrono::seconds patience) noexcept
        : window_(window), patience_(patience) {}

    void on_long_wait(const osc::LongWait& wait) override;
    void on_wait_over(const osc::LongWait& wait) override;
    void on_message(int peer, ByteView bytes) override;
    bool resume() override;

private:
    using Clock = osc::LongWait::Clock;

    struct Wait {
        const osc::LongWait* state;
        CallSite site;
        std::string window_name;  ///< which only the program's threads may ask for
        bool explained = false;
    };
    /// This rank's, while the answers come in.
    struct Inquiry {
        const osc::LongWait* wait;
        Clock::time_point deadline;
        std::set<int> asked;
        std::map<int, RankStatus> statuses;
    };
    /// While it is put together.
    struct OwnStatus {
        std::vector<int> askers;
        Clock::time_point deadline;
        RankStatus status;
        std::size_t engines_visited = 0;
    };
    /// Where the latest inquiry of another rank's came from.
    struct Relay {
        std::uint64_t serial = 0;
        int towards = no_rank;
        std::vector<int> asked;  ///< by this rank, on its behalf
    };
    struct Question;
    struct Answer;

    [[nodiscard]] int rank() const noexcept { return window_.inspector().rank(); }
    [[nodiscard]] int size() const noexcept { return window_.inspector().size(); }
    void owe_status_to(int asker);
    bool gather_status(OwnStatus& own);
    void add_waits(RankStatus& status, int ranks_asked);

    // inquiry.cpp
    void inquire(const osc::LongWait& wait);
    std::vector<int> pass_on(Question question, int also);
    void on_question(int peer, const Question& question);
    void on_answer(Answer answer);
    void answer(int asker, const RankStatus& status);
    void conclude_if_due();

    osc::WindowState& window_;
    const Clock::duration patience_;
    std::list<Wait> waits_;
    std::map<int, Relay> relays_;  ///< by inquirer
    std::uint64_t inquiries_ = 0;
    std::optional<Inquiry> inquiry_;
    std::unique_ptr<OwnStatus> own_status_;
};

}  // namespace farside::insight
