#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "osc_rdma/control_block.hpp"

namespace farside::osc {

class Conversation;
class Link;

/// How an operation gets to a rank at the moment.
enum class Reach : std::uint8_t {
    closed,    ///< there is no epoch, or the rank hasn't been touched in it
    direct,    ///< by load and store
    indirect,  ///< through a Conversation
};

/// What this rank holds of another's lock.
enum class Hold : std::uint8_t { none, acquiring, shared, exclusive, unchecked };

constexpr Hold hold_of(LockKind kind) noexcept {
    return kind == LockKind::shared ? Hold::shared : Hold::exclusive;
}
constexpr bool is_locked(Hold hold) noexcept {
    return hold == Hold::shared || hold == Hold::exclusive;
}

/// All that a window keeps for a rank until the two exchange messages.
struct Member {
    std::byte* memory = nullptr;  ///< as mapped here
    std::uint64_t size = 0;
    ControlBlock* control = nullptr;  ///< null unless it can be mapped
    Link* link = nullptr;             ///< null for this rank itself, unless the NIC does atomics
    Conversation* conversation = nullptr;
    std::uint32_t displacement_unit = 1;
    std::uint32_t window = 0;  ///< the rank's own name for the window
    std::atomic<Reach> reach{Reach::closed};
    bool mapped = false;  ///< `memory` and `control` both
    Hold hold = Hold::none;
    bool in_access_group = false;
    bool post_parity = false;  ///< as of the last MPI_Win_complete
    WindowLock::Phase lock_phase = 0;

    void take(WindowLock::Grant grant) noexcept {
        hold = hold_of(grant.kind);
        lock_phase = grant.phase;
    }
    [[nodiscard]] WindowLock::Grant grant() const noexcept {
        return {hold == Hold::shared ? LockKind::shared : LockKind::exclusive, lock_phase};
    }
};
static_assert(sizeof(Member) <= 56, "a window may cost 64 bytes per peer, all told");

}  // namespace farside::osc
