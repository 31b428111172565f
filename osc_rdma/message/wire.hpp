#pragma once

// The engine's active messages. Each belongs to one window, and is a Header and a body.
//
// Between two ranks of a window there are two streams, each kept in order by sequence numbers.
// Requests have one, which stalls while they wait for the window's lock. Answers and signals have
// the other, which never stalls. Liveness checks use neither.

#include <endian.h>

#include <cstddef>
#include <cstdint>

#include "mca/datatype/cursor.hpp"
#include "mca/datatype/datatype.hpp"
#include "opal/bytes.hpp"
#include "opal/error.hpp"

namespace farside::osc::wire {

enum class Subject : std::uint8_t {
    requests,        ///< Records
    reply,           ///< the next bytes that the peer's fetching records asked for
    refusal,         ///< a count of such bytes that won't come, because of `status`
    refusal_reason,  ///< in words, of the next refusal or error
    post,            ///< MPI_Win_post
    mode_switch,     ///< a step of one
    key_query,       ///< a KeyQuery
    key,             ///< a RemoteRegion, then its key
    revocation,      ///< the start of a region that is being detached
    key_dropped,     ///< answers a revocation
    notify_query,
    notify_count,  ///< answers that with a count
    part,          ///< of a note that goes on
    note,          ///< its end; `round` is its Topic
    receipt,       ///< answers that
    ping,          ///< a Ping
    probe,         ///< whether a transport reaches the receiver; belongs to no window
    probe_answer,
    absence,  ///< answers it for a window that has been freed
    pong,     ///< answers it with the window's `status` at the sender; keep last
};

enum class Topic : std::uint8_t {
    stall,       ///< between StallMonitors
    inspectors,  ///< Inspector::send_note()
};

/// What an answer needs, if the receiver no longer has the window.
struct Ping {
    std::uint32_t receivers_rank;
};

/// What rides along with requests: the lock comes before the records, and the rest after them.
enum Flag : std::uint8_t {
    lock_shared = 1U << 0U,
    lock_exclusive = 1U << 1U,
    unlock = 1U << 2U,
    complete = 1U << 3U,  ///< MPI_Win_complete
    barrier = 1U << 4U,
    /// Asks for a reply with this flag, which says that all so far is done, or `status` why not.
    confirm = 1U << 5U,
    held_up = 1U << 6U,        ///< on such a reply: the lock was not free
    is_ipc_handle = 1U << 7U,  ///< on a key
};

struct Header {
    std::uint32_t window = 0;  ///< its name, on which all its ranks have agreed
    std::uint32_t source = 0;  ///< the sender's rank in it
    std::uint32_t sequence = 0;
    Subject subject = Subject::requests;
    std::uint8_t flags = 0;
    std::uint8_t round = 0;  ///< of the barrier
    Status status = Status::ok;
};

struct KeyQuery {
    std::int64_t offset;
    std::uint64_t transport;
};

/// The region that holds the offset asked about; empty if there is none.
struct RemoteRegion {
    std::int64_t low;
    std::int64_t high;
};

enum class Action : std::uint8_t {
    put,
    get,
    accumulate,
    get_accumulate,
    compare_and_swap,  ///< its data is the new value, then the expected one
    /// Only checks its range. An operation on a dynamic window probes all its runs first, so that
    /// it is refused as a whole.
    probe,
    notify,  ///< `offset` is the counter's index
    repeat,  ///< starts a Repeat, not a Record; keep last
};

/// One run of one operation. It is followed by a Stride if it is strided, and then by its data,
/// packed, and padded to 8 bytes.
struct Record {
    enum Flag : std::uint8_t {
        strided = 1U << 0U,
        continues = 1U << 1U,  ///< is of the same operation as the record before
    };

    Action action;
    std::uint8_t flags;
    Op op;
    Element element;
    std::uint32_t length;
    std::int64_t offset;
};

struct Stride {
    std::uint64_t count;
    std::int64_t stride;
};

/// Stands for the one-block Record before it again, as a new operation at another offset. Its data
/// follows likewise. A burst of like operations is thus smaller, and is checked only once.
class Repeat {
public:
    static constexpr bool holds(std::int64_t offset) noexcept { return offset >> 56U == 0; }

    Repeat() noexcept = default;
    explicit Repeat(std::int64_t offset) noexcept
        : word_(htole64(static_cast<std::uint64_t>(offset) << 8U |
                        static_cast<std::uint8_t>(Action::repeat))) {}
    [[nodiscard]] std::int64_t offset() const noexcept {
        return static_cast<std::int64_t>(le64toh(word_) >> 8U);
    }

private:
    std::uint64_t word_;  ///< little-endian, so that its first byte is the action
};

inline constexpr std::size_t alignment = 8;
inline constexpr std::size_t max_run_bytes = std::size_t{64} << 10U;
inline constexpr std::size_t max_probe_bytes = std::size_t{1} << 20U;

constexpr bool fetches(Action action) noexcept {
    return action == Action::get || action == Action::get_accumulate ||
           action == Action::compare_and_swap;
}

/// The bytes of data that a record carries for each byte of its run.
constexpr std::size_t data_factor(Action action, Op op) noexcept {
    switch (action) {
        case Action::put: return 1;
        case Action::accumulate:
        case Action::get_accumulate: return op == Op::no_op ? 0 : 1;
        case Action::compare_and_swap: return 2;
        default: return 0;
    }
}

[[noreturn, gnu::cold, gnu::noinline]] inline void malformed(const char* what) {
    fail(Status::transport_failed, "a malformed message arrived (", what,
         "). Do all ranks run the same version of Farside?");
}

/// The fixed part at the front of a body.
template <class T>
T take(ByteView& body) {
    if (body.size() < sizeof(T)) [[unlikely]]
        malformed("too short");
    const auto value = load<T>(body.data());
    body = body.subspan(sizeof(T));
    return value;
}

}  // namespace farside::osc::wire
