#pragma once

#include "osc_rdma/engine.hpp"
#include "osc_rdma/window/members.hpp"
#include "osc_rdma/window/own_memory.hpp"

namespace farside::osc {

class Conversation;
class GlobalLock;

/// Where a window's messages arrive: it keeps the conversations, waits for them, and knows whether
/// the window has failed. It is made and destroyed without the engine's lock, and used with it.
class Switchboard final : public Recipient, NonMovable {
public:
    Switchboard(Engine& engine, const Members& members, OwnMemory& memory);
    ~Switchboard();

    [[nodiscard]] Engine& engine() const noexcept { return engine_; }
    /// Under which messages reach the window.
    [[nodiscard]] std::uint32_t name() const noexcept { return name_; }
    /// Says whether other ranks may be using the window.
    void set_in_use(bool in_use) noexcept { in_use_ = in_use; }

    [[nodiscard]] bool is_in_use() const noexcept { return in_use_; }

    [[nodiscard]] const auto& conversations() const noexcept { return conversations_; }
    /// Null if nothing has passed between the two.
    [[nodiscard]] Conversation* find(int peer) const noexcept {
        FARSIDE_ASSERT(engine_.is_locked());
        return by_rank_[peer];
    }
    /// Starts one if there is none.
    Conversation& with(int peer) { return find(peer) ? *by_rank_[peer] : start_conversation(peer); }

    /// Has `peer` checked for life, because something here is waiting for it.
    void watch(int peer);
    /// For a wait that any rank could end: checks those that are cheap to check.
    void watch_acquaintances();

    /// Waits for `done()`, and throws if the window has failed, before or meanwhile.
    template <class Done, class Watch>
    void wait_until(Done&& done, Watch&& watch_peers, Cause cause = Cause::transfer,
                    int peer = no_rank) {
        if (!failed() && !done()) {
            Wait wait(*this, cause, peer);
            engine_.wait_until([&] { return failed() || done(); },
                               [&] {
                                   watch_peers();
                                   wait.on_delay();
                               });
        }
        check_health();
    }
    template <class Done, class OnDelay = void (*)()>
    void wait_for(
        int peer, Done&& done, Cause cause = Cause::transfer, OnDelay also_on_delay = [] {}) {
        wait_until(
            done,
            [&, delays = 0U]() mutable {
                on_delay(peer, ++delays);
                also_on_delay();
            },
            cause, peer);
    }
    /// Says that the answer which has just come from `peer` had waited there for the lock.
    void note_contention(int peer) noexcept { contended_ = peer; }

    /// Takes the engine's lock for `call`, which its waits then name.
    [[nodiscard, gnu::always_inline]] std::lock_guard<Progress> enter(Call call) noexcept {
        Progress& lock = engine_.mutex();
        lock.lock();
        call_ = call;
        return {lock, std::adopt_lock};
    }
    /// Runs `body` with that lock. If the window has failed, the error is held back until no
    /// transport can touch the program's buffers, which the program may then free.
    template <class Body>
    [[gnu::always_inline]] auto locked(Call call, Body&& body) {
        const auto guard = enter(call);
        try {
            return body();
        } catch (...) {
            if (failed()) await_transports();
            throw;
        }
    }

    /// Ends the window's useful life, for the exception being handled: a rank is gone or messages
    /// were lost. Unfinished requests fail, as does every later call that needs another rank, and
    /// peers are told.
    void break_down() noexcept;
    /// Runs a step that other ranks wait for, and that can't be taken back if it ends halfway.
    void run_or_break_down(auto step) {
        try {
            step();
        } catch (...) {
            break_down();
        }
        check_health();
    }
    [[nodiscard]] bool failed() const noexcept { return failure_ != Status::ok; }
    [[nodiscard]] Status failure() const noexcept { return failure_; }
    void check_health() const {
        if (failed()) [[unlikely]]
            fail(failure_, std::string_view(failure_text_));
    }

    WaitObserver* observer = nullptr;
    GlobalLock* global_lock = nullptr;

private:
    /// One thread's. It costs next to nothing until it is long, unless it is observed.
    class Wait : NonMovable {
    public:
        Wait(Switchboard& board, Cause cause, int peer) noexcept
            : board_(board), call_(board.call_), cause_(cause), peer_(peer) {
            if (board.observer) [[unlikely]]
                start_timing();
        }
        ~Wait() {
            board_.call_ = call_;  // other threads may have come by
            if (vigil_ || board_.observer) [[unlikely]]
                finish();
        }
        void on_delay() noexcept;

    private:
        void start_timing() noexcept;
        void finish() noexcept;

        Switchboard& board_;
        Call call_;
        Cause cause_;
        int peer_;
        Vigil::Clock::time_point since_;
        Vigil* vigil_ = nullptr;
    };

    void receive(std::uint64_t sender, ByteView message) noexcept override;
    void on_process_failed(const Process& process, Status status,
                           std::string_view why) noexcept override;
    void tick() noexcept override;
    Conversation& start_conversation(int peer);
    void on_delay(int peer, unsigned delays);
    [[gnu::cold]] void await_transports();

    Engine& engine_;
    const Members& members_;
    OwnMemory& memory_;
    std::uint32_t name_ = 0;
    bool in_use_ = false;
    Call call_ = Call::fence;  ///< of the thread that has the lock
    int contended_ = no_rank;
    std::vector<Conversation*> by_rank_;
    std::vector<std::unique_ptr<Conversation>> conversations_;
    Status failure_ = Status::ok;
    std::string failure_text_;
};

}  // namespace farside::osc
