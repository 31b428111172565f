#pragma once

#include <unordered_map>

#include "osc_rdma/sync/flusher.hpp"

namespace farside::osc {

/// A window's synchronisation: which epochs are open, and to whom. An epoch on many ranks opens
/// each of them at its first operation, so that the others cost nothing.
/// Calls need the engine's lock, and mean what Window's namesakes do.
class Epochs final : private LockRequester, NonMovable {
public:
    Epochs(Members& members, Switchboard& board, DirectPath& direct)
        : members_(members),
          board_(board),
          direct_(direct),
          flusher_(board, direct),
          standings_(members.size()) {}
    ~Epochs() {
        const auto guard = board_.engine().lock();
        board_.engine().forget_lazy_lock(*this);
    }

    /// Lets an operation through to `rank`, or refuses it.
    void open(int rank) {
        if (!members_.is_open(rank)) touch(rank);
    }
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
        WindowLock::Phase phase = 0;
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
    /// Refuses `call` unless there is no access epoch. A fence that no operation followed is none.
    void require_no_access(const char* call) {
        if (access_ != Access::none && (access_ != Access::fence || !touched_.empty()))
            refuse_in_access(call);
    }
    [[noreturn, gnu::cold]] void refuse_in_access(const char* call);
    [[noreturn, gnu::cold]] void refuse_operation(int rank) const;
    void require_no_exposure(const char* call) const;
    void touch(int rank);
    void close_touched() noexcept;
    void barrier();
    void signal(int rank, wire::Flag what, std::uint8_t round = 0);

    void await_post(int rank);
    [[nodiscard]] bool exposure_over() const noexcept;
    void watch_exposure_group();

    void acquire(int rank, LockKind kind);
    WindowLock::Grant queue_for_lock(int rank, LockKind kind);
    void await_other_threads_lock(int rank);
    void order_request(int rank);
    void note_further_lock(int rank, CallSite site);
    void secure_lock(int rank) override;
    void begin_release(int rank);
    void finish_release(int rank) noexcept;

    Members& members_;
    Switchboard& board_;
    DirectPath& direct_;
    Flusher flusher_;
    std::vector<Standing> standings_;

    Access access_ = Access::none;
    bool unchecked_ = false;    ///< the epoch of `start` or `lock_all` has MPI_MODE_NOCHECK
    std::vector<int> touched_;  ///< in an epoch of any kind but `locks`
    std::vector<int> access_group_;
    int locks_held_ = 0;
    Opening latest_;
    std::unordered_map<int, CallSite> further_locks_;  ///< where those within a lock's were taken

    bool exposed_ = false;
    std::vector<int> exposure_group_;
    std::uint64_t completes_expected_ = 0;
    std::uint64_t barriers_ = 0;
};

}  // namespace farside::osc
