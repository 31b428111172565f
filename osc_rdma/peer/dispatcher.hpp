#pragma once

#include "osc_rdma/engine.hpp"
#include "osc_rdma/peer/peer_table.hpp"
#include "osc_rdma/peer/window_errors.hpp"
#include "osc_rdma/window/own_memory.hpp"

namespace farside::osc {

class GlobalLock;

/// Gives a window's messages to its peers' records, waits for those peers, and checks them for
/// life. It is made and destroyed without the engine's lock, and used with it.
class Dispatcher final : public WindowListener, NonMovable {
public:
    Dispatcher(Engine& engine, PeerTable& peers, OwnMemory& memory) noexcept;
    ~Dispatcher();

    [[nodiscard]] Engine& engine() const noexcept { return engine_; }
    [[nodiscard]] PeerTable& peers() const noexcept { return peers_; }
    /// Under which messages reach the window, at all its ranks.
    [[nodiscard]] std::uint32_t name() const noexcept { return name_; }
    /// Returns false if another window has that name.
    bool take_name(std::uint32_t name);

    /// Null if nothing has passed between the two.
    [[nodiscard]] PeerTraffic* find(int rank) const noexcept {
        FARSIDE_ASSERT(engine_.is_locked());
        return peers_.peek(rank).traffic.get();
    }
    PeerTraffic& with(int rank) { return find(rank) ? *find(rank) : start_traffic(rank); }

    /// Has `rank` checked for life, because something here is waiting for it.
    void watch(int rank);
    /// For a wait that any rank could end: checks those that are cheap to check.
    void watch_known_peers();

    /// Waits for `done()`, and throws if the window has failed, before or meanwhile.
    template <class Done, class Watch>
    void wait_until(Done&& done, Watch&& watch_peers, Cause cause = Cause::transfer,
                    int rank = no_rank) {
        if (!errors.failed() && !done()) {
            Wait wait(*this, cause, rank);
            engine_.wait_until([&] { return errors.failed() || done(); },
                               [&] {
                                   watch_peers();
                                   wait.on_delay();
                               });
        }
        errors.check();
    }
    template <class Done, class OnDelay = void (*)()>
    void wait_for(
        int rank, Done&& done, Cause cause = Cause::transfer, OnDelay also_on_delay = [] {}) {
        wait_until(
            done,
            [&, delays = 0U]() mutable {
                on_delay(rank, ++delays);
                also_on_delay();
            },
            cause, rank);
    }
    /// Says that the answer which has just come from `rank` had waited there for the lock.
    void note_contention(int rank) noexcept { contended_ = rank; }

    /// Takes the engine's lock for `call`, which its waits then name.
    [[nodiscard, gnu::always_inline]] std::lock_guard<Progress> enter(Call call) noexcept {
        Progress& lock = engine_.mutex();
        lock.lock();
        call_ = call;
        return {lock, std::adopt_lock};
    }
    /// If the window has failed, holds `body`'s error back until no transport can touch the
    /// program's buffers, which the program may then free.
    [[gnu::always_inline]] auto with_buffers_safe(auto&& body) {
        try {
            return body();
        } catch (...) {
            if (errors.failed()) await_transports();
            throw;
        }
    }
    /// Runs `body` with that lock.
    [[gnu::always_inline]] auto locked(Call call, auto&& body) {
        const auto guard = enter(call);
        return with_buffers_safe(body);
    }

    /// Ends the window's useful life, for the exception being handled: a rank is gone or messages
    /// were lost. Unfinished requests fail, as does every later call that needs another rank, and
    /// peers are told.
    void fail_window() noexcept;
    /// Runs a step that other ranks wait for, and that can't be taken back if it ends halfway.
    void run_or_fail_window(auto step) {
        try {
            step();
        } catch (...) {
            fail_window();
        }
        errors.check();
    }

    WindowErrors errors;
    bool in_use = false;  ///< other ranks may be using the window
    WaitObserver* observer = nullptr;
    GlobalLock* global_lock = nullptr;

private:
    /// One thread's. It costs next to nothing until it is long, unless it is observed.
    class Wait : NonMovable {
    public:
        Wait(Dispatcher& dispatcher, Cause cause, int rank) noexcept
            : dispatcher_(dispatcher), state_{dispatcher.call_, cause, rank, {}} {
            if (dispatcher.observer) [[unlikely]]
                start_timing();
        }
        ~Wait() {
            dispatcher_.call_ = state_.call;  // other threads may have come by
            if (is_long_ || dispatcher_.observer) [[unlikely]]
                finish();
        }
        void on_delay() noexcept;

    private:
        void start_timing() noexcept;
        void finish() noexcept;

        Dispatcher& dispatcher_;
        LongWait state_;
        bool is_long_ = false;
    };

    void receive(std::uint64_t sender, ByteView message) noexcept override;
    void on_process_failed(const Process& process, Status status,
                           std::string_view why) noexcept override;
    void tick() noexcept override;
    void watch_remote_holders();
    PeerTraffic& start_traffic(int rank);
    void on_delay(int rank, unsigned delays);
    void for_each_traffic(auto visit);
    [[gnu::cold]] void await_transports();

    Engine& engine_;
    PeerTable& peers_;
    OwnMemory& memory_;
    std::uint32_t name_ = Engine::no_window;
    Call call_ = Call::fence;  ///< of the thread that has the lock
    int contended_ = no_rank;
    std::uint64_t remote_marks_ = 0;  ///< on this rank's lock, at the last tick
    unsigned ticks_with_those_marks_ = 0;
};

}  // namespace farside::osc
