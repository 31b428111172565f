#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "opal/api.hpp"
#include "opal/assert.hpp"
#include "opal/biased_lock.hpp"
#include "opal/system.hpp"

namespace farside {

/// For a thread that shares its rank's core. Since Linux 6.12 a short time slice lets it preempt
/// the application as soon as it wakes; older kernels do that anyway, and ignore the request.
FARSIDE_API void ask_for_short_slices() noexcept;

/// Guards some work that needs polling, and has a thread do it whenever the application doesn't.
/// The thread sleeps on the work's descriptors; while the application polls, it stands aside and
/// only looks in every few milliseconds.
class FARSIDE_API Progress : NonMovable {
public:
    /// What the thread waits for once the work is idle.
    struct Rest {
        std::vector<int> descriptors;
        std::chrono::microseconds limit{};
    };

    /// Called with the lock held.
    class Work {
    public:
        /// Returns how many things it did.
        virtual unsigned poll() noexcept = 0;
        /// Fills in `rest`, or returns false if there is more to poll for.
        virtual bool prepare_to_rest(Rest& rest) = 0;

    protected:
        ~Work() = default;
    };

    Progress(Work& work, bool several_threads) noexcept : work_(work), lock_(several_threads) {}
    ~Progress() { stop_thread(); }

    [[gnu::always_inline]] void lock() noexcept {
        FARSIDE_ASSERT(!is_held());
        lock_.lock();
        note_holder(true);
    }
    [[nodiscard]] bool try_lock() noexcept { return lock_.try_lock() && note_holder(true); }
    [[gnu::always_inline]] void unlock() noexcept {
        if (resting_ && stirred_) [[unlikely]]
            wake_thread();
        note_holder(false);
        lock_.unlock();
    }
    /// Whether this thread has the lock. Known only in builds with assertions.
    [[nodiscard]] bool is_held() const noexcept {
        return holder_.load(std::memory_order_relaxed) == std::this_thread::get_id();
    }
    /// Whether this thread is the application's, and not the one that stands in for it.
    [[nodiscard]] bool on_application_thread() const noexcept {
        return guest_.load(std::memory_order_relaxed) != std::this_thread::get_id();
    }
    [[nodiscard]] bool contended() const noexcept { return lock_.contended(); }
    void admit_several_threads() noexcept { lock_.admit_several_owners(); }

    /// For a thread that is not the application's: runs `step` with the lock, unless that is taken.
    [[nodiscard]] bool try_as_guest(const std::function<void()>& step);

    // These five need the lock.

    /// Starts the thread, under a SignalBlock, unless it is running.
    void start_thread();
    /// Descriptors that the thread watches even while it stands aside, and silences by one read().
    /// One that is readable makes it take a turn at once.
    void set_bells(std::vector<int> bells);
    /// Says that the application is leaving much work behind, and may not be back for it soon.
    void hand_over() noexcept;
    /// Says that the work has changed, so that what the thread is waiting for may be out of date.
    void stir() noexcept {
        FARSIDE_ASSERT(is_held());
        stirred_ = posted_ = true;
    }
    /// Polls on the application's behalf.
    unsigned poll() noexcept {
        FARSIDE_ASSERT(is_held() && on_application_thread());
        polls_.store(polls_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
        const bool had_posted = posted_;
        const unsigned events = work_.poll();
        if (events != 0) stirred_ = true;
        posted_ = had_posted;
        return events;
    }

    void stop_thread() noexcept;

private:
    bool note_holder(bool holds) noexcept {
        if constexpr (with_assertions)
            holder_.store(holds ? std::this_thread::get_id() : std::thread::id(),
                          std::memory_order_relaxed);
        return true;
    }
    void wake_thread() noexcept;
    void run() noexcept;
    bool take_turn(Rest& rest) noexcept;
    bool sleep(const Rest& rest);

    Work& work_;
    BiasedLock lock_;
    bool stirred_ = false;
    bool posted_ =
        false;  ///< stirred by the application's own operations, and not in serving others'
    bool resting_ = false;  ///< the thread waits for descriptors, and not for a short time
    std::atomic<std::uint32_t> polls_{0};
    std::atomic<bool> stopping_{false};
    std::atomic<bool> handed_over_{false};
    std::mutex guest_mutex_;  ///< the lock admits one guest
    std::mutex bells_mutex_;
    std::vector<int> bells_;
    std::atomic<std::thread::id> holder_;
    std::atomic<std::thread::id> guest_;
    Descriptor doorbell_;
    std::thread thread_;
};

}  // namespace farside
