#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>

#include "opal/api.hpp"

namespace farside::btl {

/// How a wait for a counter ended.
enum class Awaited : std::uint8_t { reached, error, timed_out };

/// Counts operations that succeeded and, apart from them, those that failed. Thread-safe: whoever
/// reads a count also sees the data of the operations that it counts.
class FARSIDE_API Counter {
public:
    [[nodiscard]] std::uint64_t successes() const noexcept { return successes_; }
    [[nodiscard]] std::uint64_t errors() const noexcept { return errors_; }

    void count(bool succeeded) noexcept;

    /// Whether there are `threshold` successes, or else more errors than `known_errors`: a failed
    /// operation may be the one that the threshold needs. Otherwise `timed_out`.
    [[nodiscard]] Awaited check(std::uint64_t threshold, std::uint64_t known_errors) const noexcept;
    /// Sleeps, while another thread makes progress, until check() has news or the time is up.
    Awaited wait(std::uint64_t threshold, std::chrono::milliseconds timeout,
                 std::uint64_t known_errors = 0) const;

private:
    std::atomic<std::uint64_t> successes_{0};
    std::atomic<std::uint64_t> errors_{0};
    mutable std::atomic<unsigned> sleepers_{0};
    mutable std::mutex mutex_;
    mutable std::condition_variable changed_;
};

}  // namespace farside::btl
