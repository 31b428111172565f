#pragma once

// One rank's use of its windows. Windows with one label count as one, and ranks are the world's.

#include "insight/timed_call.hpp"
#include "mca/codec.hpp"

namespace farside::insight {

struct Usage {
    std::uint64_t calls = 0;
    std::uint64_t bytes = 0;
    Nanoseconds time = 0;
    Nanoseconds waited = 0;         ///< of that time
    std::uint64_t lone_writes = 0;  ///< calls that completed nothing but one small put

    Usage& operator+=(const Usage& more) noexcept {
        calls += more.calls;
        bytes += more.bytes;
        time += more.time;
        waited += more.waited;
        lone_writes += more.lone_writes;
        return *this;
    }
};

/// A statement, as other ranks can know it.
struct Line {
    osc::Call call = osc::Call::fence;
    std::string place;
    FARSIDE_FIELDS(call, place)

    [[nodiscard]] std::string in_words() const { return concat(name_of(call), " at ", place); }
    auto operator<=>(const Line&) const = default;  // NOLINT(modernize-use-nullptr)
};

/// A statement's dealings with the lock, or the exposure, of a rank.
template <class Where>
struct LockUse {
    Where where{};
    osc::Cause cause = osc::Cause::transfer;
    int rank = osc::no_rank;
    bool exclusive = false;
    FARSIDE_FIELDS(where, cause, rank, exclusive)

    auto operator<=>(const LockUse&) const = default;  // NOLINT(modernize-use-nullptr)
};

template <class Where>
struct WindowUse {
    std::map<Where, Usage> statements;
    std::map<LockUse<Where>, Nanoseconds> waits;
    /// How long this rank was what others may have waited for: held a lock, or had an access epoch.
    std::map<LockUse<Where>, Nanoseconds> holds;
    std::uint64_t operations_on_heap = 0;  ///< of a neighbour's, which load and store can't reach
    FARSIDE_FIELDS(statements, waits, holds, operations_on_heap)
};

struct Profile {
    std::map<osc::WindowLabel, WindowUse<Line>> windows;
    std::map<int, Usage> targets;
    Nanoseconds run = 0;  ///< since MPI_Init
    FARSIDE_FIELDS(windows, targets, run)
};

}  // namespace farside::insight
