#pragma once

#include "insight/profile/window_profiler.hpp"
#include "insight/timeline.hpp"

namespace farside::insight {

/// Follows one window's calls, waits and epochs, for the profile and the timeline if there are any.
/// Thread-safe.
class Recorder final : private osc::WaitObserver, NonMovable {
public:
    Recorder(osc::Inspector& window, osc::Flavor flavor, bool profiles, Timeline* timeline);

    /// A call under way. It counts unless it throws.
    class CallTimer : NonMovable {
    public:
        CallTimer(Recorder& recorder, const TimedCall& begun, bool exclusive = false) noexcept;
        ~CallTimer();
        /// `targets` are those of an access epoch that the call has opened.
        void end(std::span<const int> targets = {});

    private:
        friend class Recorder;
        static inline thread_local CallTimer* current = nullptr;

        Recorder& recorder_;
        TimedCall timed_call_;
        bool exclusive_;
        Nanoseconds waits_counted_until_ = 0;
        bool is_listed_ = false;
        CallTimer* next_listed_ = nullptr;
        CallTimer* outer_ = std::exchange(current, this);
    };

    /// What opened an epoch that must still be closed, if there is one.
    [[nodiscard]] std::optional<Statement> open_epoch();
    /// Ends the record, and adds it to `profile`.
    void close(Profile& profile);
    /// For any thread. Adds the record to these as if the calls and epochs that are under way had
    /// just ended, and goes on with it. Either may be null.
    void add_so_far(Profile* profile, Timeline* unfinished);

private:
    // Keys of epochs, beside the ranks of locks.
    static constexpr int on_many = -1;
    static constexpr int exposure = -2;

    void on_wait(osc::Cause cause, int rank, std::chrono::nanoseconds time) noexcept override;
    void follow_epochs(const TimedCall& timed_call, bool exclusive, std::span<const int> targets);
    void unlist(CallTimer& timer) noexcept;
    void note_name();
    void end_epoch(int key, Nanoseconds end);
    [[nodiscard]] TimedCall in_world(TimedCall timed_call) const noexcept;

    const osc::Inspector& window_;
    std::mutex mutex_;
    CallTimer* under_way_ = nullptr;  ///< a list of those that may block
    std::uint64_t calls_begun_ = 0;   ///< of those
    std::string name_;                ///< as last seen, since only the program's threads may ask
    std::map<int, Epoch> epochs_;
    std::optional<WindowProfiler> profiler_;
    Timeline* timeline_;
    Timeline::Label label_ = std::make_shared<std::string>();
};

}  // namespace farside::insight
