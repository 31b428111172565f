#pragma once

#include <mutex>
#include <set>

#include "insight/stall/rank_status.hpp"
#include "mca/lines/stack.hpp"

namespace farside::insight {

/// A process's operations so far, as an origin.
struct OperationCounts {
    std::uint64_t writes = 0;  ///< puts and accumulates
    std::uint64_t gets = 0;
    std::uint64_t atomics = 0;  ///< that fetch, and may or may not write
    std::uint64_t bytes_fetched = 0;

    static OperationCounts of(const osc::Statistics& statistics) noexcept;
};

/// Tells from samples whether this process does nothing but poll, on whichever windows: it writes
/// nothing, computes next to nothing, and fetches only a few bytes, from one place. Thread-safe.
class PollTracker {
public:
    using Clock = osc::LongWait::Clock;

    static PollTracker& of_process();

    /// From the polling thread.
    void add(const osc::WindowState& window, const osc::PollSample& sample);
    /// Says that explaining has taken CPU time, which is not the program's.
    void excuse_cpu_time();

    /// Zero unless it is polling now.
    [[nodiscard]] Clock::duration polling_time();
    /// Whether that involves operations that may write.
    [[nodiscard]] bool uses_atomics();
    /// The latest sample, if there is one. It reads debug information.
    [[nodiscard]] std::optional<RankStatus::Poll> describe();

    /// Whether that window may ask its ranks, in which case no other may for `time`.
    bool take_turn(std::uint64_t window, Clock::duration time);
    /// Leaves the asking to another rank for `time`.
    void give_way(Clock::duration time);
    /// No more is asked until the program has written to a window.
    void note_explained();

private:
    /// Of the calling thread, and of the whole process.
    struct Reading {
        Clock::time_point time;
        pthread_t thread{};
        Clock::duration thread_cpu{};
        Clock::duration process_cpu{};
        std::int64_t sleeps = 0;
        OperationCounts counts;

        static Reading take(const osc::Statistics& statistics) noexcept;
    };
    /// The polling so far.
    struct Streak {
        Clock::time_point since;
        /// In intervals that had too much CPU time, less that in the later ones that hadn't.
        Clock::duration busy{};
        int target = no_rank;
        bool uses_atomics = false;
        std::set<std::uint64_t> variables;  ///< hashes
    };

    bool continues_streak(const Reading& now, int target);
    [[nodiscard]] Clock::duration polling_time_locked() const;

    std::mutex mutex_;
    Reading reading_;
    Clock::duration interval_{};  ///< before that reading
    std::uint64_t calls_ = 0;     ///< since then
    bool cpu_time_excused_ = false;
    Streak streak_;

    // The latest sample.
    std::optional<osc::Call> call_;
    std::uint64_t window_ = 0;
    int target_ = no_rank;
    lines::Stack stack_;

    std::optional<std::uint64_t> turn_;  ///< a window of this rank's, or else another rank
    Clock::time_point turn_ends_;
    bool explained_ = false;
};

}  // namespace farside::insight
