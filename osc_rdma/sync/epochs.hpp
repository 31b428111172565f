#pragma once

#include "osc_rdma/sync/flusher.hpp"
#include "osc_rdma/sync/global_lock.hpp"

namespace farside::osc {

/// A window's synchronisation: which epochs are open, and to whom. An epoch on many ranks opens
/// each of them at its first operation, so that the others cost nothing.
/// Calls need the engine's lock, and mean what Window's namesakes do.
class Epochs final : private DeferredWork, NonMovable {
public:
    Epochs(PeerTable& peers, Dispatcher& dispatcher, DirectPath& direct)
        : peers_(peers), dispatcher_(dispatcher), direct_(direct), flusher_(dispatcher, direct) {
        dispatcher.global_lock = &global_lock_;
    }
    ~Epochs() {
        const auto guard = dispatcher_.engine().lock();
        dispatcher_.engine().cancel(*this);
        global_lock_.end();
        dispatcher_.global_lock = nullptr;
    }

    /// Lets operations through to `rank`, unless there is no epoch on it.
    [[nodiscard]] bool try_open(int rank) { return peers_.peek(rank).is_open() || touch(rank); }
    /// Refuses an operation for which try_open() has failed, unless the host tolerates it.
    void tolerate_operation(int rank) const;
    /// In any epoch, or none. Raises the operations' errors.
    void complete_on(int rank, Completeness level);
    Flusher& flusher() noexcept { return flusher_; }
    [[nodiscard]] bool is_passive() const noexcept { return access_ >= Access::locks; }

    // Active target.
    void fence(Assertions assertions);
    void post(std::span<const int> ranks, Assertions assertions);
    void start(std::span<const int> ranks, Assertions assertions);
    void complete();
    void wait();
    bool test();

    // Passive target.
    void lock(LockKind kind, int rank, Assertions assertions);
    void unlock(int rank);
    void lock_all(Assertions assertions);
    void unlock_all();
    void flush(int rank, Completeness level);
    void flush_all(Completeness level);

    /// Completes all operations, and waits for every rank to have done so.
    void quiesce();
    [[nodiscard]] bool is_open() const noexcept { return in_access() || exposed_; }
    void close();

    /// The call that would close the access epoch.
    [[nodiscard]] Call closer() const noexcept;
    [[nodiscard]] EpochState state() const;

private:
    enum class Access : std::uint8_t { none, fence, start, locks, lock_all };

    void set_access(Access access) noexcept {
        FARSIDE_ASSERT(dispatcher_.engine().is_locked());
        access_ = access;
        direct_.allow_flushes(is_passive());
    }
    [[nodiscard]] ControlBlock& own_control() const noexcept { return *peers_.own().control; }
    /// A fence that no operation followed is no epoch.
    [[nodiscard]] bool in_access() const noexcept {
        return access_ != Access::none && (access_ != Access::fence || !touched_.empty());
    }
    /// Refuses `call` inside an access epoch, or else ends that.
    void require_no_access(const char* call) {
        if (in_access()) [[unlikely]]
            interrupt_access(call);
    }
    [[gnu::cold]] void interrupt_access(const char* call);
    [[noreturn, gnu::cold]] void refuse_in_access(const char* call) const;
    void require_no_exposure(const char* call) const;
    [[nodiscard]] bool touch(int rank);
    void close_touched() noexcept;
    void barrier();
    void signal(int rank, wire::Flag what, std::uint8_t round = 0);

    [[nodiscard]] bool has_posted(const WindowPeer& peer) const noexcept {
        return own_control().post_parity(peer.local_index) != peer.post_parity;
    }
    void await_post(const WindowPeer& peer);
    [[nodiscard]] bool exposure_over() const noexcept;
    void watch_exposure_group();

    bool try_acquire(WindowPeer& peer, LockKind kind) noexcept;
    void acquire(WindowPeer& peer, LockKind kind);
    void acquire_shared(WindowPeer& peer);
    void acquire_exclusive(WindowPeer& peer);
    void queue_for_lock(WindowPeer& peer, auto on_delay);
    bool run_deferred() noexcept override;
    void tolerate_flush(const std::string& needed) const;
    void complete_and_release(WindowPeer& peer);

    PeerTable& peers_;
    Dispatcher& dispatcher_;
    DirectPath& direct_;
    Flusher flusher_;
    GlobalLock global_lock_{peers_, dispatcher_};

    Access access_ = Access::none;
    bool unchecked_ = false;            ///< the epoch of `start` has MPI_MODE_NOCHECK
    std::vector<WindowPeer*> touched_;  ///< in an epoch of any kind but `locks`
    std::vector<WindowPeer*> access_group_;
    Hold all_ = Hold::none;  ///< of MPI_Win_lock_all
    int locks_held_ = 0;
    std::vector<PeerTraffic*> unconfirmed_;  ///< shared locks that the global lock stands in for
    EpochState::Opening latest_;

    bool exposed_ = false;
    std::vector<int> exposure_group_;
    std::uint64_t completes_expected_ = 0;
    std::uint64_t barriers_ = 0;
};

}  // namespace farside::osc
