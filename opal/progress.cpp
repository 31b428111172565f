#include "opal/progress.hpp"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <span>

#include "opal/error.hpp"
#include "opal/log.hpp"

namespace farside {
namespace {

using std::chrono::microseconds;

constexpr microseconds shortest_aside{100};
constexpr microseconds longest_aside{4000};
/// Fewer polls than this between two looks, or rarer ones, are a computing application's passing
/// calls.
constexpr std::uint32_t polls_of_a_waiter = 8;
constexpr microseconds longest_gap_of_a_waiter{20};

}  // namespace

void ask_for_short_slices() noexcept {
    struct {
        std::uint32_t size, policy;
        std::uint64_t flags;
        std::int32_t nice;
        std::uint32_t priority;
        std::uint64_t runtime, deadline, period;
    } attributes{};
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0) return;
    if (attributes.policy != SCHED_OTHER) return;
    attributes.runtime = 100'000;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

void Progress::start_thread() {
    if (thread_.joinable()) return;
    doorbell_ = Descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (!doorbell_)
        fail(Status::no_memory, "cannot start the progress thread: ", errno_text(errno));
    lock_.expect_guest();
    const SignalBlock block;
    thread_ = std::thread([this] { run(); });
}

void Progress::stop_thread() noexcept {
    if (!thread_.joinable()) return;
    stopping_.store(true, std::memory_order_relaxed);
    eventfd_write(doorbell_.get(), 1);
    thread_.join();
    guest_ = std::thread::id();
    resting_ = false;
}

void Progress::set_bells(std::vector<int> bells) {
    const std::scoped_lock lock(bells_mutex_);
    bells_ = std::move(bells);
}

void Progress::hand_over() noexcept {
    FARSIDE_ASSERT(is_held());
    if (thread_.joinable() && !handed_over_.exchange(true)) wake_thread();
}

bool Progress::try_as_guest(const std::function<void()>& step) {
    const std::unique_lock turn(guest_mutex_, std::try_to_lock);
    if (!turn) return false;
    if (guest_.load() == std::thread::id())
        lock_.settle_in();  // there is no thread to have done so
    if (!lock_.try_lock_as_guest()) return false;
    note_holder(true);
    attempt(step);
    if (resting_ && stirred_) wake_thread();
    note_holder(false);
    lock_.unlock_as_guest();
    return true;
}

void Progress::wake_thread() noexcept {
    resting_ = false;
    eventfd_write(doorbell_.get(), 1);
}

void Progress::run() noexcept {
    pthread_setname_np(pthread_self(), "farside");
    guest_ = std::this_thread::get_id();
    ask_for_short_slices();
    lock_.settle_in();

    Rest rest;
    microseconds aside = shortest_aside;
    std::uint32_t polls_seen = 0;
    auto last_look = std::chrono::steady_clock::now();
    bool rung = false;
    while (!stopping_.load(std::memory_order_relaxed)) {
        const std::uint32_t polls = polls_.load(std::memory_order_relaxed) - polls_seen;
        const auto now = std::chrono::steady_clock::now();
        const bool application_polls =
            polls >= polls_of_a_waiter && now - last_look < polls * longest_gap_of_a_waiter;
        polls_seen += polls;
        last_look = now;
        // The thread may have just taken the application's core, so it first lets the call return.
        const bool handed_over = handed_over_.exchange(false);
        if (handed_over || rung) aside = shortest_aside;
        if (!handed_over && (rung || !application_polls) && take_turn(rest)) {
            aside = shortest_aside;
        } else {
            rest.descriptors.clear();
            rest.limit = std::exchange(aside, std::min(2 * aside, longest_aside));
        }
        try {
            rung = sleep(rest);
        } catch (const std::bad_alloc&) {
            std::this_thread::sleep_for(longest_aside);
        }
    }
}

/// Polls until the work is idle. Returns false if the application is about, and `rest` isn't set.
bool Progress::take_turn(Rest& rest) noexcept {
    const std::scoped_lock turn(guest_mutex_);
    if (!lock_.try_lock_as_guest()) return false;
    note_holder(true);
    const bool application_posts = posted_;
    resting_ = false;
    try {
        while (!resting_ && !lock_.owner_inside() && !stopping_.load(std::memory_order_relaxed)) {
            if (work_.poll() != 0) continue;
            if (application_posts) break;
            resting_ = work_.prepare_to_rest(rest);
        }
    } catch (const std::bad_alloc&) {
        resting_ = false;  // so look again soon
    }
    stirred_ = posted_ = false;
    const bool may_rest = resting_;
    note_holder(false);
    lock_.unlock_as_guest();
    return may_rest;
}

/// Returns whether a bell rang.
bool Progress::sleep(const Rest& rest) {
    std::vector<pollfd> watched{{doorbell_.get(), POLLIN, 0}};
    {
        const std::scoped_lock lock(bells_mutex_);
        for (const int bell : bells_) watched.push_back({bell, POLLIN, 0});
    }
    const std::size_t signals = watched.size();
    for (const int descriptor : rest.descriptors) watched.push_back({descriptor, POLLIN, 0});
    const timespec limit{rest.limit.count() / 1'000'000, rest.limit.count() % 1'000'000 * 1000};
    ppoll(watched.data(), watched.size(), &limit, nullptr);
    bool rung = false;
    for (const pollfd& signal : std::span(watched).first(signals)) {
        eventfd_t ignored = 0;
        if (signal.revents != 0 && read(signal.fd, &ignored, sizeof ignored) >= 0)
            rung |= signal.fd != doorbell_.get();
    }
    return rung;
}

}  // namespace farside
