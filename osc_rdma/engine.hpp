#pragma once

#include <chrono>
#include <mutex>
#include <vector>

#include "mca/osc.hpp"
#include "mca/tally.hpp"
#include "opal/progress.hpp"
#include "osc_rdma/direct/direct_path.hpp"
#include "osc_rdma/remote/flight.hpp"
#include "osc_rdma/request.hpp"
#include "osc_rdma/router.hpp"
#include "osc_rdma/stall/vigil.hpp"

namespace farside::osc {

/// What the engine needs of a window.
class Recipient {
public:
    /// `message` starts with a whole header.
    virtual void receive(std::uint64_t sender, ByteView message) noexcept = 0;
    virtual void on_process_failed(const Process& process, Status status,
                                   std::string_view why) noexcept = 0;
    /// Called `ticks_per_timeout` times in each peer timeout.
    virtual void tick() noexcept = 0;

    Onlooker* onlooker = nullptr;

protected:
    ~Recipient() = default;
};

/// Something to be done at the next poll.
class Chore {
public:
    /// Returns false to be called again at the poll after.
    virtual bool attend() noexcept = 0;

protected:
    ~Chore() = default;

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

    Engine(Host& host, const HostConfig& config, Tally& tally, EngineSet& all);
    ~Engine();

    // As Module's.
    unsigned progress() noexcept;
    void allow_threads() noexcept;
    [[nodiscard]] std::uint64_t failed_requests() const noexcept { return requests_.failures(); }
    [[nodiscard]] std::size_t windows() const noexcept { return windows_.load(); }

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
    Tally& tally() noexcept { return tally_; }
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
    Flight& new_flight();
    /// Says that something has been posted, which the progress thread may have to follow up.
    void stir() noexcept { progress_.stir(); }
    /// Says that a large operation is to go on behind the program's back.
    void hand_over() noexcept { progress_.hand_over(); }

    /// Returns the name under which messages reach the window.
    std::uint32_t enrol(Recipient& window);
    void withdraw(std::uint32_t window) noexcept;
    void for_each_onlooker(auto visit) {
        FARSIDE_ASSERT(is_locked());
        for (const Slot& slot : slots_) {
            if (slot.window && slot.window->onlooker) visit(*slot.window->onlooker);
        }
    }
    /// Sends a message that belongs to no window, whose answer sets `link.probe`.
    void send_probe(Link& link);
    /// Gives up a transport that doesn't reach the other nodes.
    void pass_over(Transport& transport, std::string excuse);
    /// Sees to it that the open ports are served while the application computes.
    void serve_in_background();

    void schedule(Chore& chore) {
        if (!chore.scheduled_) add_chore(chore);
    }
    void cancel(Chore& chore) noexcept;
    /// Unsent batches are chores, and each holds a fragment: call this before opening another.
    void limit_chores() noexcept {
        if (chores_.size() >= max_chores && !doing_chores_) [[unlikely]]
            do_chores();
    }

    /// Fails every window that the process is in.
    void give_up_on(Process& process, Status status, std::string_view why) noexcept;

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
    static constexpr std::size_t max_chores = 128;
    using Clock = std::chrono::steady_clock;

    /// Adds its lifetime to the time spent waiting, if anyone wants to know.
    class Stopwatch : NonMovable {
    public:
        explicit Stopwatch(Engine& engine) noexcept {
            if (!engine.tally_.times_waits.load(std::memory_order_relaxed)) return;
            tally_ = &engine.tally_;
            start_ = Clock::now();
        }
        ~Stopwatch() {
            if (tally_) tally_->count_wait(std::chrono::nanoseconds(Clock::now() - start_).count());
        }

    private:
        Tally* tally_ = nullptr;
        Clock::time_point start_;
    };

    struct Slot {
        Recipient* window;
        std::uint32_t name;  ///< the slot's index, under a count of its uses
    };

    void on_message(Transport& transport, std::uint64_t source, ByteView payload) noexcept override;
    void on_link_failed(Link& link, const btl::Failure& failure) noexcept override;
    unsigned poll() noexcept override;
    bool prepare_to_rest(Progress::Rest& rest) override;

    void answer_without_window(Transport& transport, std::uint64_t sender,
                               ByteView message) noexcept;
    void add_chore(Chore& chore);
    unsigned do_chores() noexcept;
    void tick_if_due() noexcept;
    void pause(unsigned polls, bool idle);
    [[nodiscard]] bool sending() const noexcept;

    Host& host_;
    HostConfig config_;
    const Settings settings_;
    const Identity identity_;
    std::atomic<bool> oversubscribed_;
    Tally& tally_;
    EngineSet& all_;
    DirectPath closed_path_{{}, nullptr, tally_, best_reducers, true};
    std::atomic<std::size_t> windows_{0};

    Progress progress_;
    Router router_;
    Requests requests_;
    FreeList<Flight> flights_{{.owner = static_cast<BasicFreeList*>(&flights_)}};
    std::vector<Chore*> chores_;
    bool doing_chores_ = false;
    std::vector<btl::Port*> ports_with_bells_;
    std::vector<Slot> slots_;
    std::vector<std::uint32_t> free_slots_;
    unsigned polls_ = 0;
    Clock::time_point next_tick_;
};

}  // namespace farside::osc
