#pragma once

#include <deque>
#include <mutex>

#include "insight/timed_call.hpp"

namespace farside::insight {

/// One rank's calls, waits and epochs, for the Trace Event format. Thread-safe.
class Timeline {
public:
    /// A window's label, which may not be known until it is freed.
    using Label = std::shared_ptr<std::string>;

    explicit Timeline(int world_rank);
    /// For a rank that has not finished: has only the latest events, and its title says so.
    Timeline(const Timeline& other);

    // Ranks are the world's here.
    void add_call(const Label& window, const TimedCall& timed_call);
    void add_wait(const Label& window, const TimedCall& timed_call, osc::Cause cause);
    void add_epoch(const Label& window, const TimedCall& timed_call);

    // As Module's.
    [[nodiscard]] std::uint64_t start() const noexcept { return start_ + clock_offset_; }
    std::string next_events(std::uint64_t start);

private:
    enum class Sort : std::uint8_t { call, wait, epoch };
    struct Event {
        Label window;
        TimedCall timed_call;
        Sort sort;
        osc::Cause cause;
        std::uint32_t thread;
        std::uint64_t count;  ///< of like calls in a row
    };

    void add(Event event);
    [[nodiscard]] std::string describe(const Event& event, std::uint64_t start) const;

    const int world_rank_;
    const Nanoseconds start_ = now();
    const Nanoseconds clock_offset_;  ///< of the system's clock, which nodes have in common
    const bool is_partial_ = false;
    mutable std::mutex mutex_;
    std::deque<Event> events_;  ///< the latest
    std::uint64_t dropped_ = 0;
    std::optional<std::uint64_t> written_;
};

}  // namespace farside::insight
