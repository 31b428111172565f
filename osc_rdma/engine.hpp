#pragma once

#include <chrono>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "mca/counters.hpp"
#include "mca/inspection.hpp"
#include "opal/progress.hpp"
#include "osc_rdma/device/staging.hpp"
#include "osc_rdma/direct/direct_path.hpp"
#include "osc_rdma/remote/rdma_operation.hpp"
#include "osc_rdma/request.hpp"
#include "osc_rdma/route/router.hpp"

namespace farside::osc {

class WindowInspector;

/// What the engine needs of a window.
class WindowListener {
public:
    /// `message` starts with a whole header.
    virtual void receive(std::uint64_t sender, ByteView message) noexcept = 0;
    virtual void on_process_failed(const Process& process, Status status,
                                   std::string_view why) noexcept = 0;
    /// Called `ticks_per_timeout` times in each peer timeout.
    virtual void tick() noexcept = 0;

    WindowInspector* inspector = nullptr;

protected:
    ~WindowListener() = default;
};

/// Something to be done at the next poll.
class DeferredWork {
public:
    /// Returns false to be called again at the poll after.
    virtual bool run_deferred() noexcept = 0;

protected:
    ~DeferredWork() = default;

private:
    friend class Engine;
    bool scheduled_ = false;
};

struct Settings {
    bool progress_thread;
    std::chrono::seconds peer_timeout;
    std::size_t max_in_flight;
    bool rdma;
    std::chrono::seconds stall;
};

class Engine;

/// A process's engines.
class EngineSet : public Module {
public:
    [[nodiscard]] virtual std::span<const std::unique_ptr<Engine>> started() const noexcept = 0;
};

/// What windows share: transports, progress and the lock that guards them.
/// Load and store need none of it, and so take no lock. Members that need the lock assert so.
class Engine final : private Router::Listener, private Progress::Work, NonMovable {
public:
    static constexpr unsigned ticks_per_timeout = 8;
    static constexpr std::uint32_t no_window = 0;

    Engine(Host& host, const HostConfig& config, Counters& counters, EngineSet& all);
    ~Engine();

    // As Module's.
    unsigned progress() noexcept;
    void allow_threads() noexcept;
    [[nodiscard]] std::uint64_t failed_requests() const noexcept { return requests_.failures(); }
    std::atomic<std::size_t> windows{0};

    [[nodiscard]] std::lock_guard<Progress> lock() noexcept { return std::lock_guard(progress_); }
    [[nodiscard]] Progress& mutex() noexcept { return progress_; }
    [[nodiscard]] std::unique_lock<Progress> try_lock() noexcept {
        return {progress_, std::try_to_lock};
    }
    [[nodiscard]] bool on_application_thread() const noexcept {
        return progress_.on_application_thread();
    }
    /// This one too.
    [[nodiscard]] auto siblings() const noexcept { return all_.started(); }
    [[nodiscard]] Host& host() const noexcept { return host_; }
    /// As Inspector's.
    DirectPath& closed_path() noexcept { return closed_path_; }
    /// For assertions.
    [[nodiscard]] bool is_locked() const noexcept { return progress_.is_held(); }
    [[nodiscard]] const HostConfig& config() const noexcept { return config_; }
    [[nodiscard]] const Settings& settings() const noexcept { return settings_; }
    [[nodiscard]] const Identity& identity() const noexcept { return identity_; }
    [[nodiscard]] bool oversubscribed() const noexcept {
        return oversubscribed_.load(std::memory_order_relaxed);
    }
    /// Null unless long waits are to be explained.
    [[nodiscard]] StallComponent* stall_component() const noexcept { return stall_component_; }
    Counters& counters() noexcept { return counters_; }
    /// For calls that return at once but that programs repeat until another rank acts: lets that
    /// rank's operations through, and the host's. Returns whether it will soon be needed again.
    bool give_way();
    /// Takes note of how many of a window's ranks run on this machine, on whichever nodes.
    void note_ranks_on_machine(long ranks);

    Router& router() noexcept {
        FARSIDE_ASSERT(is_locked());
        return router_;
    }
    Requests& requests() noexcept {
        FARSIDE_ASSERT(is_locked());
        return requests_;
    }
    Staging& staging() noexcept {
        FARSIDE_ASSERT(is_locked());
        return staging_;
    }
    /// Has polls carry on with the writes that staging() has begun.
    void follow_staging() { schedule(staging_); }
    RdmaOperation& new_rdma_operation();
    /// Says that something has been posted, which the progress thread may have to follow up.
    void stir() noexcept { progress_.stir(); }
    /// Says that a large operation is to go on behind the program's back.
    void hand_over() noexcept { progress_.hand_over(); }

    /// For a window of which this is rank 0. Other ranks are unlikely to know the name.
    std::uint32_t propose_name() noexcept { return next_name_++; }
    /// Returns false if the name is taken.
    [[nodiscard]] bool add_window(std::uint32_t name, WindowListener& window);
    void remove_window(std::uint32_t name) noexcept;
    void for_each_inspector(auto visit) {
        FARSIDE_ASSERT(is_locked());
        for (const auto& [name, window] : by_name_) {
            if (window->inspector) visit(*window->inspector);
        }
    }
    /// Sends a message that belongs to no window, whose answer sets `link.probe`.
    void send_probe(Link& link);
    /// Gives up a transport that doesn't reach the other nodes.
    void pass_over(Transport& transport, std::string reason);
    /// Sees to it that the open ports are served while the application computes.
    void serve_in_background();

    void schedule(DeferredWork& work) {
        if (!work.scheduled_) add_deferred(work);
    }
    void cancel(DeferredWork& work) noexcept;
    /// Unsent batches are deferred work, and each holds a fragment: call this before opening
    /// another.
    void limit_deferred_work() noexcept {
        if (deferred_.size() >= max_deferred && !running_deferred_) [[unlikely]]
            run_deferred_work();
    }

    /// Fails every window that the process is in.
    void give_up_on(Process& process, Status status, std::string_view why) noexcept;
    bool has_lost_a_process = false;

    /// Polls until `done()`, dropping the lock now and then. Calls `on_delay()` from time to time.
    template <class Done, class OnDelay>
    void wait_until(Done&& done, OnDelay&& on_delay) {
        FARSIDE_ASSERT(is_locked() && progress_.on_application_thread());
        if (done()) return;
        const Stopwatch stopwatch(*this);
        for (unsigned polls = 1;; ++polls) {
            const bool idle = progress_.poll() == 0;
            if (done()) return;
            if (polls % polls_per_pause == 0 || config_.thread_multiple || oversubscribed())
                pause(polls, idle);
            if (polls % polls_per_delay == 0) on_delay();
        }
    }

private:
    static constexpr unsigned polls_per_pause = 64;
    static constexpr unsigned polls_per_delay = 256;
    static constexpr std::size_t max_deferred = 128;
    using Clock = std::chrono::steady_clock;

    /// Adds its lifetime to the time spent waiting, if anyone wants to know.
    class Stopwatch : NonMovable {
    public:
        explicit Stopwatch(Engine& engine) noexcept {
            if (!engine.counters_.times_waits.load(std::memory_order_relaxed)) return;
            counters_ = &engine.counters_;
            start_ = Clock::now();
        }
        ~Stopwatch() {
            if (counters_)
                counters_->count_wait(std::chrono::nanoseconds(Clock::now() - start_).count());
        }

    private:
        Counters* counters_ = nullptr;
        Clock::time_point start_;
    };

    void on_message(Transport& transport, std::uint64_t source, ByteView payload) noexcept override;
    void on_link_failed(Link& link, const btl::Failure& failure) noexcept override;
    unsigned poll() noexcept override;
    bool prepare_to_rest(Progress::Rest& rest) override;

    struct PolledStaging final : Staging, DeferredWork {
        bool run_deferred() noexcept override { return poll(); }
    };

    void answer_without_window(Transport& transport, std::uint64_t sender,
                               ByteView message) noexcept;
    void add_deferred(DeferredWork& work);
    unsigned run_deferred_work() noexcept;
    void tick_if_due() noexcept;
    void pause(unsigned polls, bool idle);
    [[nodiscard]] bool sending() const noexcept;

    Host& host_;
    HostConfig config_;
    const Settings settings_;
    const Identity identity_;
    std::atomic<bool> oversubscribed_;
    Counters& counters_;
    EngineSet& all_;
    DirectPath closed_path_{{}, counters_, best_reducers, true};
    StallComponent* const stall_component_;

    Progress progress_;
    Router router_;
    Requests requests_;
    PolledStaging staging_;
    FreeList<RdmaOperation> rdma_operations_{
        {.owner = static_cast<BasicFreeList*>(&rdma_operations_)}};
    std::vector<DeferredWork*> deferred_;
    bool running_deferred_ = false;
    std::vector<btl::Port*> ports_with_bells_;
    std::atomic<std::uint32_t> next_name_{static_cast<std::uint32_t>(identity_.name)};
    std::unordered_map<std::uint32_t, WindowListener*> by_name_;
    std::pair<std::uint32_t, WindowListener*> latest_receiver_{};
    unsigned polls_ = 0;
    Clock::time_point next_tick_;
};

}  // namespace farside::osc
