#pragma once

#include <atomic>
#include <cstdint>

#include "mca/osc.hpp"
#include "opal/bytes.hpp"

namespace farside::osc {

/// A stretch of a window's life in one mode of its GlobalLock. The two modes alternate.
class Phase {
public:
    /// None.
    Phase() = default;
    static constexpr Phase first() noexcept { return Phase(2 * step); }

    [[nodiscard]] LockKind mode() const noexcept {
        return (word_ & step) != 0 ? LockKind::exclusive : LockKind::shared;
    }
    [[nodiscard]] Phase next() const noexcept { return Phase(unmarked().word_ + step); }

    // A node's phase is marked while it is closed to new claims, and a claim once a switch has
    // failed because of it.
    [[nodiscard]] bool is_marked() const noexcept { return (word_ & mark) != 0; }
    [[nodiscard]] Phase marked() const noexcept { return Phase(word_ | mark); }
    [[nodiscard]] Phase unmarked() const noexcept { return Phase(word_ & ~mark); }
    [[nodiscard]] bool is_open_to(LockKind kind) const noexcept {
        return (word_ & (step | mark)) == (kind == LockKind::exclusive ? step : 0);
    }

    bool operator==(const Phase&) const = default;

private:
    static constexpr std::uint64_t mark = 1;
    static constexpr std::uint64_t step = 2;

    constexpr explicit Phase(std::uint64_t word) noexcept : word_(word) {}

    std::uint64_t word_ = 0;
};

/// What a GlobalLock keeps in each rank's control block.
struct GlobalLockState {
    /// The phase in which this rank holds the lock, or is waiting to.
    alignas(cache_line) std::atomic<Phase> claim{};

    // These count only at a node's first rank.
    alignas(cache_line) std::atomic<Phase> phase{Phase::first()};
    std::atomic<bool> is_switching{false};
};

}  // namespace farside::osc
