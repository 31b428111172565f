#pragma once

// The contract between the one-sided engine (OSC) and its host. Calls mean what MPI-3.1 says their
// namesakes do. A call that fails throws Error; a misused one changes nothing.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "mca/component.hpp"
#include "mca/datatype/datatype.hpp"
#include "mca/host.hpp"
#include "mca/lines/call_site.hpp"
#include "mca/statistics.hpp"

namespace farside::osc {

enum class Flavor : std::uint8_t { create, allocate, shared, dynamic };
enum class LockKind : std::uint8_t { shared, exclusive };

struct WindowConfig {
    Flavor flavor = Flavor::create;
    void* base = nullptr;  ///< for `create`
    std::size_t size = 0;
    std::uint32_t displacement_unit = 1;
    std::size_t alignment = 0;      ///< of allocated memory, if it matters; a power of two
    bool noncontiguous = false;     ///< alloc_shared_noncontig
    bool single_intrinsic = false;  ///< acc_single_intrinsic
    void* handle = nullptr;         ///< the host's name for the window
    bool takes_notes = false;       ///< see Inspector
    bool host_buffers = false;      ///< no operation's buffer is a GPU's memory
    /// The MPI's adapter reaches this memory on its GPU, so a window across nodes is left to it.
    bool mpi_has_gpu_rdma = false;
};

/// The assertions that the engine acts on, or that can be checked.
struct Assertions {
    bool no_check = false;
    bool no_precede = false;
    bool no_succeed = false;
    bool no_put = false;
    CallSite site = CallSite::unknown;  ///< of the call that makes them, for explanations
};

/// Local data. Only read, unless it is a result.
struct Buffer {
    void* address;
    std::size_t count;
    const Datatype* type;
};

/// Data in a window. The host deals with MPI_PROC_NULL itself.
struct Target {
    int rank;
    std::ptrdiff_t displacement;
    std::size_t count;
    const Datatype* type;
};

/// Turns an operation into its request form, its notified form, or both.
struct Extras {
    bool wants_request = false;
    std::optional<int> notify;  ///< the index of the target's counter
    /// Set by the call, from Host::create_request(). Stays null if the operation is already
    /// complete.
    HostRequest* request = nullptr;
};

struct Segment {
    std::byte* base;
    std::size_t size;
    std::uint32_t displacement_unit;
};

/// Load and store, inline, in osc_rdma/direct/direct_path.hpp. A host is free to ignore it.
class DirectPath;
/// In mca/inspection.hpp.
class Inspector;

/// A datatype need only live until the call that takes it returns. `extras` may be null.
class FARSIDE_API Window : public Object {
    OBJ_CLASS(Window, Object);

public:
    /// Lives as long as the window.
    virtual DirectPath& direct_path() noexcept = 0;
    virtual Inspector& inspector() noexcept = 0;

    virtual void put(const Buffer& origin, const Target& target, Extras* extras) = 0;
    virtual void get(const Buffer& result, const Target& target, Extras* extras) = 0;
    virtual void accumulate(const Buffer& origin, const Target& target, Op op, Extras* extras) = 0;
    /// Ignores `origin` under Op::no_op.
    virtual void get_accumulate(const Buffer& origin, const Buffer& result, const Target& target,
                                Op op, Extras* extras) = 0;
    /// These two take one element of the target's type, whatever its count.
    virtual void fetch_and_op(const void* origin, void* result, const Target& target, Op op) = 0;
    virtual void compare_and_swap(const void* origin, const void* expected, void* result,
                                  const Target& target) = 0;

    virtual void fence(Assertions assertions) = 0;
    /// `ranks` are the window's.
    virtual void post(std::span<const int> ranks, Assertions assertions) = 0;
    virtual void start(std::span<const int> ranks, Assertions assertions) = 0;
    virtual void complete() = 0;
    virtual void wait() = 0;
    virtual bool test() = 0;

    virtual void lock(LockKind kind, int rank, Assertions assertions) = 0;
    virtual void unlock(int rank) = 0;
    virtual void lock_all(Assertions assertions) = 0;
    virtual void unlock_all() = 0;
    virtual void flush(int rank) = 0;
    virtual void flush_all() = 0;
    virtual void flush_local(int rank) = 0;
    virtual void flush_local_all() = 0;
    virtual void sync() = 0;
    /// Waits, in any epoch, for the results of the operations so far on `rank`.
    virtual void await_results(int rank) = 0;

    virtual void attach(void* base, std::size_t size) = 0;
    virtual void detach(const void* base) = 0;
    /// This rank's memory.
    [[nodiscard]] virtual Segment local_segment() const = 0;
    /// No rank stands for MPI_PROC_NULL: the lowest rank that has memory.
    virtual Segment shared_query(std::optional<int> rank) = 0;

    /// Collective, and outside operations that notify. Each rank gives its own count.
    virtual void set_notify_count(int count) = 0;
    virtual int notify_count(int rank) = 0;
    virtual std::uint64_t notify_value(int index) = 0;
    virtual std::uint64_t reset_notify_value(int index) = 0;
    virtual void wait_notify(int index, std::uint64_t threshold) = 0;

    /// Whether close() would find fault with an epoch.
    [[nodiscard]] virtual bool has_open_epoch() = 0;
    /// The collective part of MPI_Win_free. After Status::wrong_epoch the window is as it was.
    /// Dropping the last reference, with or without this call, frees the window and never blocks.
    virtual void close() = 0;
};

/// Creating a window starts with an allgather of this many bytes from each rank, so a host can add
/// its own to them, and can stand in for an engine that won't start.
inline constexpr std::size_t introduction_size = 144;

/// What each rank throws when a window can't be made. They agree on the status, which is that of
/// the lowest rank that failed.
class FARSIDE_API CreationError : public Error {
public:
    CreationError(const Error& cause, bool is_culprit, bool is_final)
        : Error(cause), is_culprit(is_culprit), is_final(is_final) {}

    bool is_culprit;  ///< only that rank has the reason
    bool is_final;    ///< no other engine could make the window either
};

/// One process's engine. It must outlive its windows; destroying it joins its thread.
class FARSIDE_API Module : public Object {
    OBJ_CLASS(Module, Object);

public:
    /// Collective. Either all ranks get a window or all throw CreationError.
    virtual Ref<Window> create_window(Communicator& communicator, const WindowConfig& config) = 0;

    /// Serves peers and completes the host's requests; returns how many things it did. The host
    /// calls it whenever it waits or polls.
    virtual unsigned progress() noexcept = 0;

    /// Turns HostConfig::thread_multiple on, while at most one other thread calls the engine. The
    /// host tells the DirectPath of each window that exists.
    virtual void allow_threads() = 0;

    [[nodiscard]] virtual Statistics statistics() const = 0;
    [[nodiscard]] virtual std::vector<TransportUse> routes() = 0;
    /// Reading the clock slows short waits, so it is off until somebody wants the figure.
    virtual void time_waits(bool on) noexcept = 0;
};

class FARSIDE_API Component : public mca::Component {
public:
    /// Its `farside_build`. A host has the DirectPath inline, so it must be of the very same one.
    [[nodiscard]] virtual std::string_view build() const = 0;
    /// Opens no transport and starts no thread: windows do, when they need them.
    virtual Ref<Module> start(Host& host, const HostConfig& config) = 0;

protected:
    ~Component() = default;
};

inline Component& load_component(std::string_view name) {
    return static_cast<Component&>(mca::load_component("osc", name));
}

}  // namespace farside::osc
