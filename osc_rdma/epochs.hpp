#pragma once

#include <span>
#include <vector>

#include "osc_rdma/flusher.hpp"

namespace farside::osc {

/// A window's synchronisation: which epochs are open, and to whom. An epoch on many ranks opens
/// each of them at its first operation, so that the others cost nothing.
/// Calls need the engine's lock, and mean what Window's namesakes do.
class Epochs {
public:
    explicit Epochs(WindowState& window) noexcept : window_(window), flusher_(window) {
        window.fast_path.epochs = this;
    }
    Epochs(const Epochs&) = delete;
    Epochs& operator=(const Epochs&) = delete;

    /// Lets an operation through to `rank`, whose reach is `closed`, or refuses it.
    void open(int rank);
    Flusher& flusher() noexcept { return flusher_; }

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
    void close();

private:
    friend class LockPath;

    enum class Access : std::uint8_t { none, fence, start, locks, lock_all };

    void set_access(Access access) noexcept {
        access_ = access;
        window_.fast_path.passive.store(passive(), std::memory_order_relaxed);
    }
    [[nodiscard]] bool passive() const noexcept { return access_ >= Access::locks; }
    /// Refuses `call` unless there is no access epoch. A fence that no operation followed is none.
    void require_no_access(const char* call);
    void require_no_exposure(const char* call);
    void touch(int rank);
    void close_touched() noexcept;
    static void admit(Member& member) noexcept;

    void barrier();
    void signal(int rank, wire::Flag what, std::uint8_t round = 0);
    void await_post(int rank);
    [[nodiscard]] bool exposure_over() const noexcept;
    void watch_exposure_group();

    void acquire(int rank, LockKind kind);
    void await_grant(int rank);
    void begin_release(int rank);
    static void finish_release(Member& member) noexcept {
        if (member.control && is_locked(member.hold)) {
            member.control->lock.release(member.grant());
        } else {
            memory_fence(std::memory_order_seq_cst);
        }
        member.hold = Hold::none;
        member.reach.store(Reach::closed, std::memory_order_relaxed);
    }
    void count_lock() noexcept {
        set_access(Access::locks);
        ++locks_held_;
    }
    void count_unlock() noexcept {
        if (--locks_held_ == 0) set_access(Access::none);
    }

    WindowState& window_;
    Flusher flusher_;

    Access access_ = Access::none;
    bool unchecked_ = false;    ///< the epoch of `start` or `lock_all` has MPI_MODE_NOCHECK
    std::vector<int> touched_;  ///< in an epoch of any kind but `locks`
    std::vector<int> access_group_;
    int locks_held_ = 0;

    bool exposed_ = false;
    std::vector<int> exposure_group_;
    std::uint64_t completes_expected_ = 0;
    std::uint64_t barriers_ = 0;
};

}  // namespace farside::osc
