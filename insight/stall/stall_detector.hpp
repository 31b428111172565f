#pragma once

#include <future>
#include <list>
#include <set>

#include "insight/stall/memory_hash.hpp"
#include "insight/stall/rank_status.hpp"

namespace farside::insight {

/// When a wait on a window has lasted too long, this asks its ranks for their status, and explains
/// what they say. Those that it has asked then keep quiet. An inquiry spreads from rank to rank
/// over the connections that there are. One into a wait never opens another; the rest need every
/// rank, and may open those that MPI_Win_free would.
class StallDetector final : public osc::StallMonitor {
    OBJ_CLASS(StallDetector, osc::StallMonitor);

public:
    using EndHandler = std::atomic<void (*)() noexcept>;

    StallDetector(osc::WindowState& window, std::chrono::seconds patience,
                  const EndHandler& on_end) noexcept
        : window_(window), patience_(patience), on_end_(on_end) {}

    void on_long_wait(const osc::LongWait& wait) override;
    void on_wait_over(const osc::LongWait& wait) override;
    void on_poll(const osc::PollSample& sample) override;
    void on_message(int peer, ByteView bytes) override;
    bool resume() override;

    // These need the engine's lock too, and leave the work to resume().
    std::future<InquiryResult> ask_for_status();
    void announce_end();

    [[nodiscard]] const osc::Inspector& inspector() const noexcept { return window_.inspector(); }

private:
    using Clock = osc::LongWait::Clock;

    /// A larger window is asked in blocks, with a speaker for each.
    static constexpr int most_ranks_asked = 4096;

    enum class Purpose : std::uint8_t {
        wait,
        status,
        comparison,  ///< of the ranks' states with their last, since this one only polls
        // These two get no answers.
        explained,  ///< that polling has been
        end,        ///< of the job
    };

    struct Wait {
        const osc::LongWait* state;
        CallSite site;
        bool explained = false;
    };
    /// This rank's, while the answers come in.
    struct Inquiry {
        Purpose purpose;
        const osc::LongWait* wait;  ///< for that purpose
        Clock::time_point deadline;
        std::set<int> asked;
        std::map<int, RankStatus> statuses;
    };
    /// While it is put together.
    struct OwnStatus {
        std::vector<int> askers;
        Clock::time_point deadline;
        RankStatus status;
        bool is_for_wait = false;
        bool is_for_comparison = false;
        bool is_only_for_comparison = true;
        bool has_looked_at_call = false;
        std::size_t engines_visited = 0;
        std::optional<std::uint64_t> call_hash;  ///< if the rank may be stuck
        MemoryHash memory;
    };
    struct Unchanged {
        std::uint64_t state;
        Clock::time_point since;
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
    void owe_status_to(int asker, Purpose purpose);
    bool gather_status(OwnStatus& own);
    void add_window(OwnStatus& own, const osc::WindowState& window, StallDetector* detector);
    void add_waits(RankStatus& status, int ranks_explained);

    // inquiry.cpp
    void inquire(Purpose purpose, const osc::LongWait* wait = nullptr);
    void announce(Purpose purpose);
    std::vector<int> pass_on(Question question, int also);
    void on_question(int peer, const Question& question);
    void on_answer(Answer answer);
    void answer(int asker, const RankStatus& status);
    void conclude_if_due();

    // polling.cpp
    bool may_be_stuck(OwnStatus& own, bool polls) const;
    static void add_state(OwnStatus& own, const osc::WindowState& window);
    void finish_state(OwnStatus& own) const;
    void compare(const InquiryResult& result);

    osc::WindowState& window_;
    const Clock::duration patience_;
    const EndHandler& on_end_;
    std::string name_;  ///< as last seen, since only the program's threads may ask
    std::list<Wait> waits_;
    std::map<int, Relay> relays_;  ///< by inquirer
    std::uint64_t inquiries_ = 0;
    std::optional<Inquiry> inquiry_;
    std::unique_ptr<OwnStatus> own_status_;
    std::optional<std::promise<InquiryResult>> status_wanted_;
    bool end_is_unannounced_ = false;
    std::optional<Unchanged> unchanged_;
    Clock::time_point next_comparison_;
};

}  // namespace farside::insight
