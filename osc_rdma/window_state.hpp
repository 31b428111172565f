#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "osc_rdma/block.hpp"
#include "osc_rdma/engine.hpp"
#include "osc_rdma/fast_path.hpp"
#include "osc_rdma/regions.hpp"

namespace farside::osc {

/// What the parts of a window share, and where its messages arrive. It must be created and
/// destroyed without the engine's lock; what changes after creation is guarded by that lock.
class WindowState final : private Recipient {
public:
    WindowState(Engine& engine, const WindowConfig& config, int rank, int size);
    WindowState(const WindowState&) = delete;
    WindowState& operator=(const WindowState&) = delete;
    ~WindowState();

    [[nodiscard]] int size() const noexcept { return static_cast<int>(members.size()); }
    [[nodiscard]] bool dynamic() const noexcept { return config.flavor == Flavor::dynamic; }
    [[nodiscard]] ControlBlock& control() const noexcept { return *members[rank].control; }
    /// What this rank's offsets count from; null in a dynamic window.
    [[nodiscard]] std::byte* base() const noexcept { return base_; }
    void set_base(std::byte* base) noexcept { members[rank].memory = base_ = base; }

    /// Refuses a rank that the window doesn't have.
    Member& member(int peer) {
        if (static_cast<std::size_t>(peer) >= members.size()) [[unlikely]]
            refuse(Status::bad_rank, "the window has no rank ", peer, ".");
        return members[peer];
    }

    /// Starts one if there is none.
    Conversation& conversation(int peer) {
        Conversation* existing = members[peer].conversation;
        return existing ? *existing : start_conversation(peer);
    }

    /// Registers the region with a transport, once. Throws the first time that this fails, and
    /// returns null ever after, so that all origins see the region alike.
    btl::Exposure* expose(Regions::Region& region, Transport& transport);

    /// Has `peer` checked for life, because something here is waiting for it.
    void watch(int peer);
    /// For a wait that any rank could end: checks those that are cheap to check.
    void watch_acquaintances();
    void note_lazy_lock(int peer) noexcept { engine.note_lazy_lock(*this, peer); }

    /// Waits for `done()`, and throws if the window has failed, before or meanwhile.
    template <class Done, class Watch>
    void wait_until(Done&& done, Watch&& watch_peers) {
        engine.wait_until([&] { return failed() || done(); }, watch_peers);
        check_health();
    }
    template <class Done>
    void wait_for(int peer, Done&& done) {
        wait_until(done, [&] { watch(peer); });
    }

    /// Ends the window's useful life, because a rank is gone or messages were lost: unfinished
    /// requests fail, as does every later call that needs another rank, and peers are told.
    void break_down(Status status, std::string_view why) noexcept;
    /// The same, for the exception being handled.
    void break_down_on_exception() noexcept;
    /// Runs `call` with the engine's lock. If the window has failed, the error is held back until
    /// no
    /// transport can touch the program's buffers, which the program may then free.
    template <class Call>
    [[gnu::always_inline]] auto locked(Call&& call) {
        const auto guard = engine.lock();
        try {
            return call();
        } catch (...) {
            if (failed()) await_transports();
            throw;
        }
    }
    [[nodiscard]] bool failed() const noexcept { return failure_ != Status::ok; }
    [[nodiscard]] Status failure() const noexcept { return failure_; }
    void check_health() {
        if (failed()) [[unlikely]]
            refuse(failure_, std::string_view(failure_text_));
    }

    /// Counts an error and throws it. Needs no lock.
    template <class... Pieces>
    [[noreturn, gnu::cold, gnu::noinline]] void refuse(Status status, Pieces... pieces) {
        engine.tally().count_error();
        fail(status, pieces...);
    }

    Engine& engine;
    const WindowConfig config;
    const int rank;
    std::vector<Member> members;
    FastPath fast_path;
    std::uint32_t name = 0;
    SharedMemory* arena = nullptr;  ///< null if no other rank may map this one's memory
    Block control_block;
    Block allocation;
    Block counter_block;
    std::span<Counter> counters;  ///< for notified access
    Regions regions;
    /// Other ranks may be using this one's memory.
    bool in_use = false;

private:
    void receive(std::uint64_t sender, ByteView message) noexcept override;
    void on_process_failed(const Process& process, Status status,
                           std::string_view why) noexcept override;
    void tick() noexcept override;
    void secure_lock(int peer) override;

    Conversation& start_conversation(int peer);
    [[gnu::cold]] void await_transports();

    std::byte* base_ = nullptr;
    std::vector<std::unique_ptr<Conversation>> conversations_;
    Status failure_ = Status::ok;
    std::string failure_text_;
};

}  // namespace farside::osc
