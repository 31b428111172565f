#include "mpi/report/early_end.hpp"

#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <mutex>
#include <thread>

#include "mpi/report/report.hpp"
#include "mpi/runtime.hpp"
#include "opal/error.hpp"
#include "opal/log.hpp"
#include "opal/system.hpp"

namespace farside::mpi::early_end {
namespace {

using Nanoseconds = std::int64_t;
constexpr Nanoseconds millisecond = 1'000'000;
constexpr Nanoseconds longest_delay = 10'000 * millisecond;
/// What comes this soon after a report is the same end, as a launcher's SIGTERM after MPI_Abort.
constexpr Nanoseconds one_end = 5'000 * millisecond;
/// A writer that has taken no CPU time for this long needs a lock of the interrupted thread's.
constexpr Nanoseconds sign_of_blocking = 30 * millisecond;

struct Writer {
    std::mutex mutex;               ///< for starting and stopping
    std::atomic<pid_t> process{0};  ///< in which the thread runs; a forked child has none
    std::thread* thread = nullptr;  ///< owned; a program may exit while it runs
    clockid_t cpu_clock{};
    sem_t wanted{};
    std::atomic<const char*> cause{nullptr};  ///< set while a report is due
    std::atomic<Nanoseconds> asked_at{0};
    std::atomic<Nanoseconds> finished_at{0};
    std::atomic<bool> was_told{false};  ///< by another rank
    std::atomic<bool> stopping{false};

    struct sigaction earlier {};
    std::optional<timer_t> retry;  ///< sends SIGTERM again
    siginfo_t first_signal{};
};
constinit Writer writer;

Nanoseconds read_clock(clockid_t clock = CLOCK_MONOTONIC) noexcept {
    timespec time{};
    clock_gettime(clock, &time);
    return time.tv_sec * 1000 * millisecond + time.tv_nsec;
}

void write_when_wanted() noexcept {
    pthread_setname_np(pthread_self(), "farside-report");
    while (!writer.stopping) {
        if (sem_wait(&writer.wanted) != 0 || !writer.cause) continue;
        if (!writer.was_told) attempt(runtime::announce_end);
        deliver_partial_reports(writer.was_told ? nullptr : writer.cause.load());
        writer.finished_at = read_clock();
        writer.cause = nullptr;
    }
}

void ask(const char* cause, bool was_told) noexcept {
    const Nanoseconds now = read_clock();
    if (writer.process != getpid() || writer.cause ||
        (writer.finished_at != 0 && now - writer.finished_at < one_end))
        return;
    writer.asked_at = now;
    writer.was_told = was_told;
    writer.cause = cause;
    sem_post(&writer.wanted);
}

/// Returns false if the writer is blocked, and `may_give_way`.
bool await_writer(bool may_give_way) noexcept {
    Nanoseconds cpu_time = -1;
    Nanoseconds seen_at = 0;
    while (writer.process == getpid() && writer.cause &&
           read_clock() - writer.asked_at < longest_delay) {
        if (const Nanoseconds time = read_clock(writer.cpu_clock); time != cpu_time) {
            cpu_time = time;
            seen_at = read_clock();
        } else if (may_give_way && read_clock() - seen_at > sign_of_blocking) {
            return false;
        }
        const timespec pause{0, 5 * millisecond};
        nanosleep(&pause, nullptr);
    }
    return true;
}

/// As the signal would have done without us.
void pass_on_signal(siginfo_t* details, void* context) noexcept {
    const struct sigaction& earlier = writer.earlier;
    if (earlier.sa_handler == SIG_DFL || (earlier.sa_flags & SA_RESETHAND) != 0)
        (void)signal(SIGTERM, SIG_DFL);
    if (earlier.sa_handler == SIG_DFL) {
        kill(getpid(), SIGTERM);
    } else if ((earlier.sa_flags & SA_SIGINFO) != 0) {
        earlier.sa_sigaction(SIGTERM, details, context);
    } else {
        earlier.sa_handler(SIGTERM);
    }
}

void on_signal(int /*number*/, siginfo_t* details, void* context) {
    const int saved_errno = errno;
    const bool is_retry =
        details && details->si_code == SI_TIMER && details->si_value.sival_ptr == &writer;
    if (!is_retry) {
        writer.first_signal = details ? *details : siginfo_t{};
        ask("SIGTERM", false);
    }
    // A later handler of the program's that calls this one must not see the signal again.
    struct sigaction current {};
    sigaction(SIGTERM, nullptr, &current);
    const bool is_first = current.sa_sigaction == on_signal;
    const bool is_done = await_writer(is_first && writer.retry);
    errno = saved_errno;
    if (!is_done) {
        // The interrupted thread goes on for a moment, and so lets go of its locks.
        const itimerspec soon{{}, {0, millisecond}};
        timer_settime(*writer.retry, 0, &soon, nullptr);
    } else if (is_first || writer.earlier.sa_handler != SIG_DFL) {
        pass_on_signal(is_retry ? &writer.first_signal : details, context);
    }
}

void take_signal() noexcept {
    sigaction(SIGTERM, nullptr, &writer.earlier);
    if (writer.earlier.sa_handler == SIG_IGN) return;
    sigevent event{};
    event.sigev_notify = SIGEV_SIGNAL;
    event.sigev_signo = SIGTERM;
    event.sigev_value.sival_ptr = &writer;
    if (timer_t timer{}; !writer.retry && timer_create(CLOCK_MONOTONIC, &event, &timer) == 0)
        writer.retry = timer;
    struct sigaction ours = writer.earlier;
    ours.sa_sigaction = on_signal;
    ours.sa_flags = (ours.sa_flags & (SA_RESTART | SA_ONSTACK)) | SA_SIGINFO |
                    (writer.earlier.sa_handler == SIG_DFL ? SA_RESTART : 0);
    sigaction(SIGTERM, &ours, nullptr);
}

}  // namespace

void start() {
    const std::lock_guard guard(writer.mutex);
    if (writer.thread || writer.stopping) return;
    sem_init(&writer.wanted, 0, 0);
    {
        const SignalBlock block;
        writer.thread = new std::thread(write_when_wanted);
    }
    pthread_getcpuclockid(writer.thread->native_handle(), &writer.cpu_clock);
    writer.process = getpid();
    take_signal();
}

void stop() noexcept {
    const std::lock_guard guard(writer.mutex);
    if (writer.process != getpid()) return;
    await_writer(false);
    writer.process = 0;
    struct sigaction current {};
    sigaction(SIGTERM, nullptr, &current);
    if (current.sa_sigaction == on_signal) sigaction(SIGTERM, &writer.earlier, nullptr);
    writer.stopping = true;
    sem_post(&writer.wanted);
    writer.thread->join();
    delete std::exchange(writer.thread, nullptr);
}

void report_now(const char* cause) noexcept {
    ask(cause, false);
    await_writer(false);
}

void join_in() noexcept { ask("another rank", true); }

}  // namespace farside::mpi::early_end
