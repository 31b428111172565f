#pragma once

// What the engine shows of a window to those who explain it.

#include <chrono>
#include <functional>

#include "mca/codec.hpp"
#include "mca/osc.hpp"
#include "opal/bytes.hpp"

namespace farside::osc {

/// An MPI call on a window. The values below `fence` are operations, from call_of().
// clang-format off
enum class Call : std::uint8_t {
    fence = 4 * kind_names.size(), post, start, complete, wait, test, lock, unlock, lock_all,
    unlock_all, flush, flush_all, flush_local, flush_local_all, sync, attach, detach, shared_query,
    free, get_group, get_info, set_info, set_num_notify, get_num_notify, get_notify_value,
    reset_notify_value, wait_notify, timedwait_notify,
};
// clang-format on

constexpr Call call_of(Kind kind, bool with_request, bool notified) noexcept {
    const std::size_t form = (with_request ? 1 : 0) + (notified ? 2 : 0);
    return static_cast<Call>(form * kind_names.size() + static_cast<std::size_t>(kind));
}
inline Call call_of(Kind kind, const Extras* extras) noexcept {
    return call_of(kind, extras && extras->wants_request, extras && extras->notify);
}

/// "MPI_Rput", "MPI_Win_fence"
inline std::string name_of(Call call) {
    // clang-format off
    constexpr std::array others{
        "fence", "post", "start", "complete", "wait", "test", "lock", "unlock", "lock_all",
        "unlock_all", "flush", "flush_all", "flush_local", "flush_local_all", "sync", "attach",
        "detach", "shared_query", "free", "get_group", "get_info", "set_info", "set_num_notify",
        "get_num_notify", "get_notify_value", "reset_notify_value", "wait_notify",
        "timedwait_notify"};
    // clang-format on
    const auto number = static_cast<std::size_t>(call);
    if (call >= Call::fence) {
        return concat(call >= Call::set_num_notify ? "MPIX" : "MPI", "_Win_",
                      others.at(number - static_cast<std::size_t>(Call::fence)));
    }
    const std::size_t form = number / kind_names.size();
    std::string stem = concat(form % 2 == 1 ? "r" : "", kind_names[number % kind_names.size()]);
    stem.front() -= 'a' - 'A';
    return form >= 2 ? concat("MPIX_", stem, "_notify") : "MPI_" + stem;
}

/// What a rank waits for.
enum class Cause : std::uint8_t {
    transfer,  ///< a target's answer, or the transport
    lock,
    barrier,  ///< of a fence, or of another collective call
    post,
    complete,
    notification,
};
inline constexpr std::array<std::string_view, 6> cause_names{
    "transfer", "lock", "fence", "post", "complete", "notification"};
inline std::string_view name_of(Cause cause, Call waited_in) {
    if (cause == Cause::barrier && waited_in == Call::free) return "free";
    return cause_names.at(static_cast<std::size_t>(cause));
}
inline constexpr int no_rank = -1;

/// How the user knows a window: by its name, or else by where it was made. With neither, it stands
/// for windows that are too many to tell apart.
struct WindowLabel {
    std::string name;
    std::string place;
    FARSIDE_FIELDS(name, place)

    /// `window "density"`, or `the window made at main.c:12`
    [[nodiscard]] std::string in_words() const {
        if (!name.empty()) return concat("window \"", name, "\"");
        return place.empty() ? short_form() : "the window " + short_form();
    }
    /// For where it is plain that a window is meant.
    [[nodiscard]] std::string short_form() const {
        if (!name.empty()) return name;
        return place.empty() ? "further windows" : "made at " + place;
    }
    auto operator<=>(const WindowLabel&) const = default;  // NOLINT(modernize-use-nullptr)
};

class WaitObserver {
public:
    /// From the thread that has waited, which must not call the engine here.
    virtual void on_wait(Cause cause, int rank, std::chrono::nanoseconds time) noexcept = 0;

protected:
    ~WaitObserver() = default;
};

/// Ranks are the window's. All is thread-safe, and for the program's threads.
class Inspector {
public:
    struct Member {
        int world_rank;
        bool is_neighbour;  ///< reached over shared memory
        std::uint32_t displacement_unit;
        bool is_mapped;  ///< reached by load and store
    };
    struct Note {
        int from;
        Bytes bytes;
    };

    /// From MPI_Win_set_name. It takes no lock.
    [[nodiscard]] virtual std::string name() const = 0;
    /// May read the program's debug information. It takes no lock, and any thread may ask.
    [[nodiscard]] virtual WindowLabel label_for(std::string_view name) const = 0;
    [[nodiscard]] WindowLabel label() const { return label_for(name()); }
    [[nodiscard]] virtual int rank() const noexcept = 0;
    [[nodiscard]] virtual int size() const noexcept = 0;
    [[nodiscard]] virtual Member member(int rank) const noexcept = 0;
    /// Whether no rank of this node has asked with that hash before. It takes no lock.
    [[nodiscard]] virtual bool is_first_to_warn(std::uint64_t hash) const noexcept = 0;
    /// One that refuses everything, so that a host makes each call in full.
    [[nodiscard]] virtual DirectPath& closed_path() const noexcept = 0;
    /// Before the window's first call.
    virtual void observe(WaitObserver& observer) noexcept = 0;

    /// To another rank, which keeps it only with WindowConfig::takes_notes.
    virtual void send_note(int rank, ByteView bytes) = 0;
    /// Waits until those sent so far have arrived.
    virtual void await_notes() = 0;
    virtual std::vector<Note> take_notes() = 0;

protected:
    ~Inspector() = default;
};

// The rest is for the plugin that explains hangs. The engine's lock is held in all these calls,
// either way, and they may come from the progress thread. Ranks are the window's.

/// A thread's, from the time when it is worth describing.
struct LongWait {
    using Clock = std::chrono::steady_clock;
    static constexpr std::chrono::milliseconds shortest{100};

    Call call;
    Cause cause;
    int rank;  ///< or no_rank
    Clock::time_point since;
};

/// A sample of the calls that return at once, and that programs repeat until another rank acts.
struct PollSample {
    static constexpr std::chrono::milliseconds interval{50};

    Call call;
    int rank;             ///< or no_rank
    std::uint64_t calls;  ///< since the window's last sample, roughly
};

struct EpochState {
    struct Opening {
        Call call = Call::fence;
        CallSite site = CallSite::unknown;
    };
    struct Lock {
        int rank;  ///< no_rank for MPI_Win_lock_all
        LockKind kind;
        bool is_held;
        Opening opening;
    };

    std::uint64_t barriers;  ///< that this rank has entered
    Opening latest;          ///< the last call that opened an epoch, but for a lock within a lock's
    std::vector<Lock> locks;
    std::vector<int> posted;  ///< targets that await this rank's MPI_Win_complete
};

/// One window's. What it throws is no fault of the window's.
class FARSIDE_API StallMonitor : public Object {
    OBJ_CLASS(StallMonitor, Object);

public:
    /// From the waiting thread, again and again. `wait` stays in place until on_wait_over().
    virtual void on_long_wait(const LongWait& wait) = 0;
    virtual void on_wait_over(const LongWait& wait) = 0;
    /// From the polling thread.
    virtual void on_poll(const PollSample& sample) = 0;
    /// From the window's monitor at that rank.
    virtual void on_message(int rank, ByteView bytes) = 0;
    /// Follows WindowState::resume_later(), at each poll until it returns true.
    virtual bool resume() = 0;
};

class WindowState {
public:
    enum class Contact : std::uint8_t { none, connected, has_left };
    /// The monitor is null if the window has needed none.
    using Visitor = std::function<void(WindowState& window, StallMonitor* monitor)>;

    /// Only what takes no lock may be asked of it.
    [[nodiscard]] virtual const Inspector& inspector() const noexcept = 0;
    /// The same at all its ranks.
    [[nodiscard]] virtual std::uint64_t identity() const noexcept = 0;
    /// This rank's. Nothing for a dynamic window.
    [[nodiscard]] virtual std::optional<ByteView> memory() const noexcept = 0;
    /// The whole process's.
    [[nodiscard]] virtual Statistics statistics() const noexcept = 0;
    [[nodiscard]] virtual EpochState epochs() const = 0;
    /// Whether a message would need a new connection, or the rank has freed the window.
    [[nodiscard]] virtual Contact contact(int rank) const = 0;
    [[nodiscard]] virtual bool on_application_thread() const noexcept = 0;
    [[nodiscard]] virtual bool has_threads() const noexcept = 0;

    virtual void send(int rank, ByteView bytes) = 0;
    /// So that contact() learns whether the rank has left.
    virtual void ping(int rank) = 0;
    virtual void resume_later() = 0;
    /// All of the process's. If it returns false, call it again later with the same counter.
    virtual bool visit_windows(std::size_t& engines_visited, const Visitor& visit) = 0;
    /// For a thread that is neither the program's nor the engine's, and has no lock. Calls `visit`
    /// with the lock, if the window is in use. Returns false if the lock was taken.
    virtual bool try_visit(const std::function<void(StallMonitor& monitor)>& visit) = 0;

protected:
    ~WindowState() = default;
};

/// Answers farside-status for as long as it lives.
class FARSIDE_API StatusService : public Object {
    OBJ_CLASS(StatusService, Object);

public:
    /// Tells the other ranks of this process's windows that the job is being ended. For a thread
    /// that is neither the program's nor the engine's.
    virtual void announce_end() = 0;
};

class FARSIDE_API StallComponent : public mca::Component {
public:
    /// A wait is explained once it has lasted for `patience`.
    virtual Ref<StallMonitor> monitor(WindowState& window, std::chrono::seconds patience) = 0;

    // These three are called without the engine's lock.
    virtual void add_window(WindowState& window) = 0;
    virtual void remove_window(WindowState& window) noexcept = 0;
    /// `on_end` follows another rank's announce_end(), on any thread.
    virtual Ref<StatusService> serve_status(void (*on_end)() noexcept) = 0;

protected:
    ~StallComponent() = default;
};

}  // namespace farside::osc
