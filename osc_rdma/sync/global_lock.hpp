#pragma once

#include <atomic>
#include <chrono>
#include <memory>

#include "osc_rdma/peer/dispatcher.hpp"
#include "osc_rdma/sync/mode_switch.hpp"

namespace farside::osc {

/// Keeps MPI_Win_lock_all and exclusive locks apart, without a word to their targets.
///
/// The whole window is in one of two modes. In shared mode, where it starts, any rank may hold
/// MPI_Win_lock_all. In exclusive mode, any may hold exclusive locks, which the targets' own locks
/// keep apart. To enter, a rank writes a claim of its own and reads its node's mode, so ranks that
/// want the same mode never disturb each other. One that wants the other asks for a ModeSwitch.
/// Calls need the engine's lock.
class GlobalLock : NonMovable {
public:
    GlobalLock(const PeerTable& peers, Dispatcher& dispatcher) noexcept
        : peers_(peers), dispatcher_(dispatcher) {}

    /// Once the window's ranks are known.
    void set_up(bool by_node);
    /// Before the engine's lock is dropped for the last time.
    void end() noexcept { switch_.reset(); }

    /// Enters if that needs no wait. `attempt()` runs between the claim and the look at the mode,
    /// and must be a sequentially consistent read-modify-write, or include a fence. If it succeeds
    /// but the mode has changed, `undo()` runs.
    template <class Attempt, class Undo>
    [[nodiscard, gnu::always_inline]] bool try_acquire(LockKind kind, Attempt attempt, Undo undo) {
        if (users_ != 0) return held_ && kind == kind_ && attempt() && ++users_ != 0;
        const Phase phase = node_->phase.load(std::memory_order_relaxed);
        if (!phase.is_open_to(kind)) return false;
        own_->claim.store(phase, std::memory_order_relaxed);
        if (attempt()) [[likely]] {
            if (node_->phase.load() == phase) [[likely]] {
                kind_ = kind;
                users_ = 1;
                return held_ = true;
            }
            undo();
        }
        own_->claim.store({}, std::memory_order_relaxed);
        return false;
    }
    [[nodiscard]] bool try_acquire(LockKind kind) {
        const auto fence = [] {
            memory_fence(std::memory_order_seq_cst);
            return true;
        };
        return try_acquire(kind, fence, [] {});
    }
    /// `target` is the rank that a stall should name, if any.
    void acquire(LockKind kind, int target);
    void release() noexcept {
        if (--users_ != 0) return;
        held_ = false;
        own_->claim.store({}, std::memory_order_release);
    }

    void on_message(int peer, ByteView body) {
        if (!own_) set_up(ModeSwitch::is_by_node(body));
        mode_switch().on_message(peer, body);
    }

private:
    bool poll();
    ModeSwitch& mode_switch();

    const PeerTable& peers_;
    Dispatcher& dispatcher_;
    GlobalLockState* own_ = nullptr;
    GlobalLockState* node_ = nullptr;  ///< that of the node's first rank
    unsigned users_ = 0;               ///< locks that hold it or wait for it
    LockKind kind_ = LockKind::shared;
    bool held_ = false;
    bool by_node_ = false;
    std::unique_ptr<ModeSwitch> switch_;  ///< most windows never need one
};

}  // namespace farside::osc
