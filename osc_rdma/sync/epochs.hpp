#pragma once

#include <unordered_map>

#include "osc_rdma/sync/flusher.hpp"
#include "osc_rdma/sync/global_lock.hpp"

namespace farside::osc {

/// A window's synchronisation: which epochs are open, and to whom. An epoch on many ranks opens
/// each of them at its first operation, so that the others cost nothing.
/// Calls need the engine's lock, and mean what Window's namesakes do.
class Epochs final : private Chore, NonMovable {
public:
    Epochs(Members& members, Switchboard& board, DirectPath& direct)
        : members_(members),
          board_(board),
          direct_(direct),
          flusher_(board, direct),
          standings_(members.size()) {
        board.global_lock = &global_lock_;
    }
    ~Epochs() {
        const auto guard = board_.engine().lock();
        board_.engine().cancel(*this);
        global_lock_.end();
        board_.global_lock = nullptr;
    }

    /// Lets operations through to `rank`, unless there is no epoch on it.
    [[nodiscard]] bool try_open(int rank) { return members_.is_open(rank) || touch(rank); }
    /// Refuses an operation for which try_open() has failed, unless the host tolerates it.
    void excuse_operation(int rank) const;
    /// In any epoch, or none. Raises the operations' errors.
    void complete_on(int rank, Completeness level);
    Flusher& flusher() noexcept { return flusher_; }

    // Active target.
    void fence(Assertions assertions, CallSite site);
    void post(std::span<const int> ranks, Assertions assertions, CallSite site);
    void start(std::span<const int> ranks, Assertions assertions, CallSite site);
    void complete();
    void wait();
    bool test();

    // Passive target.
    void lock(LockKind kind, int rank, Assertions assertions, CallSite site);
    void unlock(int rank);
    void lock_all(Assertions assertions, CallSite site);
    void unlock_all();
    void flush(int rank, Completeness level);
    void flush_all(Completeness level);

    /// Completes all operations, and waits for every rank to have done so.
    void quiesce();
    [[nodiscard]] bool is_open() const noexcept { return in_access() || exposed_; }
    void close();

    // For explanations.
    struct Opening {
        CallSite site = CallSite::unknown;
        Call call = Call::fence;
        int rank = no_rank;  ///< that was locked
    };
    struct Lock {
        LockKind kind;
        bool is_queued;
        Opening opening;
    };
    /// The last call that opened an epoch, other than a lock within a lock's.
    [[nodiscard]] const Opening& latest() const noexcept { return latest_; }
    /// The call that would close the access epoch.
    [[nodiscard]] Call closer() const noexcept;
    [[nodiscard]] std::uint64_t barriers() const noexcept { return barriers_; }
    /// For no_rank, that of MPI_Win_lock_all.
    [[nodiscard]] std::optional<Lock> lock_on(int rank) const;
    [[nodiscard]] bool owes_complete(int rank) const noexcept {
        return own_control().post_parity(rank) != standings_[rank].post_parity;
    }

private:
    enum class Access : std::uint8_t { none, fence, start, locks, lock_all };
    enum class Hold : std::uint8_t { none, acquiring, unchecked, locked };

    /// How this rank stands with another.
    struct Standing {
        Hold hold = Hold::none;
        LockKind kind : 1 = LockKind::shared;
        bool in_access_group : 1 = false;
        bool post_parity : 1 = false;  ///< as of the last MPI_Win_complete
        WindowLock::Batch batch = 0;
    };

    void set_access(Access access) noexcept {
        FARSIDE_ASSERT(board_.engine().is_locked());
        access_ = access;
        direct_.allow_flushes(passive());
    }
    [[nodiscard]] bool passive() const noexcept { return access_ >= Access::locks; }
    [[nodiscard]] ControlBlock& own_control() const noexcept {
        return *members_.control(members_.self());
    }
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

    void await_post(int rank);
    [[nodiscard]] bool exposure_over() const noexcept;
    void watch_exposure_group();

    void acquire(int rank, LockKind kind);
    void acquire_slowly(int rank, LockKind kind);
    void queue_for_lock(int rank, LockKind kind, auto on_delay);
    bool attend() noexcept override;
    void note_further_lock(int rank, CallSite site);
    void excuse_flush(const std::string& needed) const;
    void begin_release(int rank);
    void release_target(int rank) noexcept;
    void finish_release(int rank) noexcept;

    Members& members_;
    Switchboard& board_;
    DirectPath& direct_;
    Flusher flusher_;
    GlobalLock global_lock_{members_, board_};
    std::vector<Standing> standings_;

    Access access_ = Access::none;
    bool unchecked_ = false;    ///< the epoch of `start` has MPI_MODE_NOCHECK
    std::vector<int> touched_;  ///< in an epoch of any kind but `locks`
    std::vector<int> access_group_;
    Hold all_ = Hold::none;  ///< of MPI_Win_lock_all
    int locks_held_ = 0;
    std::vector<int> unconfirmed_;  ///< shared locks that the global lock stands in for
    Opening latest_;
    std::unordered_map<int, CallSite> further_locks_;  ///< where those within a lock's were taken

    bool exposed_ = false;
    std::vector<int> exposure_group_;
    std::uint64_t completes_expected_ = 0;
    std::uint64_t barriers_ = 0;
};

}  // namespace farside::osc
