#pragma once

// The contract between a transport (BTL) and everything above it.
//
// A Component finds Devices, and a Device opens Contexts. A Context sends messages to other
// contexts of the same component and, if its capabilities say so, reads and writes their memory.
//
// Threads: each group of threads has a context of its own, and serialises every call on it and on
//   what it made. Different contexts, of one device too, may be used at once.
// Order: there is none, between any two operations. Nothing is lost or duplicated.
// Callbacks (Receiver, Completion) run only from Context::progress(), and don't throw. They may
//   call anything on the context but progress().
// Errors: set-up throws Error. Posting and progress report failures instead.

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "mca/component.hpp"
#include "mca/shared_memory.hpp"
#include "opal/bytes.hpp"
#include "opal/error.hpp"
#include "opal/fifo.hpp"
#include "opal/free_list.hpp"

namespace farside::btl {

enum class Rdma : std::uint8_t {
    none,
    software,  ///< saves copies, but may need the target to make progress
    hardware,  ///< needs nothing of the target, once connected
};

struct Capabilities {
    std::size_t max_message = 0;  ///< 0 for a device without messages; otherwise at least 4096
    Rdma put = Rdma::none;
    Rdma get = Rdma::none;
    Rdma atomics = Rdma::none;        ///< on aligned 64-bit words; not atomic with the CPU's
    std::size_t max_transfer = 0;     ///< the longest put or get
    std::size_t rdma_threshold = 0;   ///< from this size on, put and get beat messages
    bool registers_memory = false;    ///< if not, only allocate_region()'s memory can be a target
    bool needs_local_region = false;  ///< LocalSpan::region must be set
    bool node_local = false;          ///< reaches no other node
    /// `rdma_threshold` is a guess, and timing both ways does better.
    bool threshold_varies = false;
    /// In Mbit/s, or 0 if unknown. Rails share a transfer in proportion to it.
    std::uint32_t speed = 0;
    /// A get that is posted after an atomic, to the same endpoint, is carried out after it.
    bool gets_follow_atomics = false;
    /// A put of up to this many bytes needs no region, and its source is free when put() returns.
    std::size_t max_inline = 0;
};

struct Failure {
    Status status = Status::ok;
    int code = 0;           ///< the network library's own
    const char* text = "";  ///< the library's words for `code`; lives as long as the process

    explicit operator bool() const noexcept { return status != Status::ok; }
};

enum class [[nodiscard]] Posted : std::uint8_t{
    done,       ///< finished; no callback follows
    in_flight,  ///< the completion will run, exactly once
    try_again,  ///< nothing happened; repeat it after progress()
    failed,     ///< nothing is in flight, and Context::last_failure() says why
};

/// Told the end of an operation that was `in_flight`. It must stay in place until then.
class Completion {
public:
    virtual void complete(const Failure& failure) noexcept = 0;
    /// A put's source may be reused. Optional, at most once, and before complete(), which implies
    /// it.
    virtual void complete_locally() noexcept {}

protected:
    ~Completion() = default;
};

/// A pooled message buffer. The sender fills `payload`, and sets `length` and `tag`.
class FARSIDE_API Fragment : public FreeListItem, public FifoItem {
    OBJ_CLASS(Fragment, FreeListItem);

public:
    std::byte* payload = nullptr;  ///< aligned to 8 bytes
    std::size_t capacity = 0;
    std::size_t length = 0;
    std::uint8_t tag = 0;
    bool spilled = false;  ///< a Port's stand-in on the heap, which no transport ever sees
    /// A hint that the transport may keep it until the next send or progress(), to write both at
    /// once. One that looks at this clears it in allocate().
    bool more_follow = false;
    Completion* completion = nullptr;  ///< optional, null from allocate(); told of local completion
};

/// A peer context, as one context sees it. It lives as long as that context.
class FARSIDE_API Endpoint : public Object {
    OBJ_CLASS(Endpoint, Object);

public:
    void* owner = nullptr;  ///< for the caller of connect()
};

/// Registered memory. Destroying it, which must precede destroying its context, revokes the key.
class FARSIDE_API Region : public Object {
    OBJ_CLASS(Region, Object);

public:
    std::byte* start = nullptr;
    std::size_t size = 0;
    Bytes key;  ///< for a peer's import_key(); opens this region and nothing else

private:
    friend class Context;
    std::shared_ptr<std::byte> storage_;  // allocate_region()'s; outlives a subclass's registration
};

/// A peer's region, ready for use. It must be destroyed before its context.
class FARSIDE_API RemoteKey : public Object {
    OBJ_CLASS(RemoteKey, Object);
};

/// Local memory is only ever used by this process's own operations; peers get no key to it.
enum class Access : std::uint8_t { local_read, local_write, remote };

struct LocalSpan {
    std::byte* start;
    std::size_t size;
    const Region* region = nullptr;  ///< one that holds the span
    bool awaited = false;            ///< of a put's source: complete_locally() is worth some cost
};

struct RemoteAddress {
    const RemoteKey* key;
    std::uint64_t offset;  ///< from the start of the peer's region
};

struct Atomic {
    enum class Kind : std::uint8_t { fetch_add, compare_swap };
    Kind kind;
    std::uint64_t operand;
    std::uint64_t expected = 0;  ///< for compare_swap
};

class Receiver {
public:
    /// `source` is the sending context's name. `payload` is aligned to 8 bytes, and valid only
    /// during the call.
    virtual void on_message(std::uint64_t source, std::uint8_t tag, ByteView payload) noexcept = 0;
    /// Messages to the peer may have been lost, and every later post to it fails. Called once.
    virtual void on_failure(Endpoint& peer, const Failure& failure) noexcept = 0;
    /// A buffer that received several messages is free again, all of them having been delivered.
    virtual void on_buffer_released(ByteView /*buffer*/) noexcept {}

protected:
    ~Receiver() = default;
};

enum class Sleep : std::uint8_t {
    not_now,      ///< there is work: call progress()
    until_woken,  ///< wait_descriptor() becomes readable when there is work
    briefly,      ///< work may come without a signal: look again within a millisecond
};

class FARSIDE_API Context : public Object {
    OBJ_CLASS(Context, Object);

public:
    /// What a peer needs to connect. It holds a secret: messages from anyone who lacks it are
    /// dropped.
    [[nodiscard]] virtual Bytes address() const = 0;
    /// Whether connect() can be expected to work. Cheap, and contacts nobody.
    [[nodiscard]] virtual bool reaches(ByteView address) const = 0;
    /// Returns at once, and the same endpoint for the same address, which may be this context's
    /// own. Posts say `try_again` until any handshake is over. The peer needs only to make
    /// progress: it may connect too, at the same moment, later or never.
    virtual Endpoint& connect(ByteView address) = 0;

    /// A fragment that holds at least `size` bytes, which is at most `max_message`. Null when the
    /// pool is at its limit: try again after progress(). Throws if there can be none.
    [[nodiscard]] virtual Fragment* allocate(std::size_t size) = 0;
    /// Returns a fragment that was not sent.
    virtual void release(Fragment& fragment) noexcept = 0;
    /// Takes the fragment, unless the result is `try_again` or `failed`. Completion is local.
    /// A peer that makes no progress must not tie up more than a bounded number of fragments.
    virtual Posted send(Endpoint& peer, Fragment& fragment) noexcept = 0;

    // The defaults below refuse with Status::unsupported.

    /// Registers the pages that are at these addresses now; nothing is cached.
    virtual Ref<Region> register_memory(std::byte* start, std::size_t size, Access access);
    /// For remote access, letting the adapter store separate puts in any order if that is faster.
    /// Completion means what it always does. By default, register_memory().
    virtual Ref<Region> register_relaxed(std::byte* start, std::size_t size);
    /// Memory of the transport's choosing, for remote access, freed with the region.
    /// By default, heap memory given to register_memory().
    virtual Ref<Region> allocate_region(std::size_t size);
    virtual Ref<RemoteKey> import_key(Endpoint& peer, ByteView key);

    /// Completion is remote: the target's CPU, and any later operation from anyone, sees the data.
    /// `from` must stay valid until then. Its size is from 1 to `max_transfer`.
    virtual Posted put(Endpoint& peer, LocalSpan from, RemoteAddress to, Completion& done) noexcept;
    virtual Posted get(Endpoint& peer, LocalSpan to, RemoteAddress from, Completion& done) noexcept;
    /// Stores the word's earlier value in `result`, which needs no region.
    virtual Posted atomic(Endpoint& peer, const Atomic& operation, RemoteAddress word,
                          std::uint64_t& result, Completion& done) noexcept;

    /// Lets the context hold back the puts, gets and atomics that follow, until end_batch() or the
    /// next progress(), so that they reach the adapter behind one doorbell.
    virtual void begin_batch() noexcept {}
    virtual void end_batch() noexcept {}

    /// Whether a peer that has been sent messages and has answered none for `silence` may merely be
    /// stopped, as by a debugger: its kernel or its adapter still answers, or the transport would
    /// report its loss. If not, it is given up on.
    [[nodiscard]] virtual bool is_alive(Endpoint& /*peer*/,
                                        std::chrono::seconds /*silence*/) noexcept {
        return false;
    }
    /// Gives up on a peer that may never answer. Its puts, gets and atomics are to complete, with a
    /// failure, as soon as their buffers can be made safe, even if that makes other peers fail too.
    /// A transport whose transfers always end by themselves needn't do anything.
    virtual void recall(Endpoint& /*peer*/) noexcept {}

    /// Delivers what has arrived and completes what has finished, and returns how many of those
    /// there were. Never blocks, and does a bounded amount of work.
    virtual unsigned progress() noexcept = 0;
    /// Whether an operation is unfinished, or an accepted message still needs this side's progress.
    [[nodiscard]] virtual bool busy() const noexcept = 0;

    /// Asks for a signal on wait_descriptor() at the next event, the end of a `try_again` included,
    /// and clears earlier signals.
    [[nodiscard]] virtual Sleep prepare_to_sleep() noexcept { return Sleep::briefly; }
    /// Constant; -1 if there is none. Another thread may poll it while the context is in use.
    [[nodiscard]] virtual int wait_descriptor() const noexcept { return -1; }

    /// Rings the peer's bell, if there are bells and one can be rung at once. A peer's sleeping
    /// thread may leave messages to a thread that polls, and so learns that the other has stopped.
    virtual void ring(Endpoint& /*peer*/) noexcept {}
    /// Constant; -1 if there is none. Any thread may poll it, and silences it by one read().
    [[nodiscard]] virtual int bell_descriptor() const noexcept { return -1; }

    [[nodiscard]] const Failure& last_failure() const noexcept { return last_failure_; }

protected:
    Posted refuse(const Failure& failure) noexcept {
        last_failure_ = failure;
        return Posted::failed;
    }

private:
    Failure last_failure_;
};

struct ContextConfig {
    std::uint64_t name;  ///< unique in the job; peers see it as the source of messages
    Receiver* receiver;
};

/// One way to reach peers, such as a port of an adapter. Its contexts keep it alive.
class FARSIDE_API Device : public Object {
    OBJ_CLASS(Device, Object);

public:
    /// Destroying a context never blocks, and drops unfinished operations without callbacks.
    virtual Ref<Context> open(const ContextConfig& config) = 0;

    std::string name;      ///< for people: "tcp/eth0"
    std::string hardware;  ///< as the system names it ("eth0", "mlx5_0"); empty if there is none
    Capabilities capabilities;
    /// Devices with one number are equally good but for their distance, and the component's order
    /// holds between numbers. Unless it is 0, a node's ranks spread over the equally near ones.
    unsigned group = 0;
};

struct Query {
    /// Every peer is on this node, so nothing may listen beyond loopback unless the user said so.
    bool single_node = false;
    /// btl_tcp will serve whom no fabric reaches, so a library's own sockets aren't wanted.
    bool fabric_only = false;
    std::size_t ranks = 0;          ///< in the job, or 0 if unknown
    std::size_t ranks_on_node = 0;  ///< of the job, this one included, or 0 if unknown
    std::size_t local_rank = 0;     ///< this rank's index among those, or 0 if unknown
    /// This process may open the same devices once more, so leave some of what can run out.
    bool another_port_follows = false;
};

class FARSIDE_API Component : public mca::Component {
public:
    /// The devices that the parameters allow, best first; they may serve as rails side by side.
    /// Throws, with the cause and the cure, if there is none. Thread-safe.
    virtual std::vector<Ref<Device>> discover(const Query& query) = 0;
    /// What to tell a user whose peers these devices can't reach; may be empty.
    [[nodiscard]] virtual std::string advice(const Query& /*query*/) const { return {}; }
    /// Null for all but a shared-memory transport.
    virtual SharedMemory* shared_memory() { return nullptr; }

protected:
    ~Component() = default;
};

inline Component& load_component(std::string_view name) {
    return static_cast<Component&>(mca::load_component("btl", name));
}

}  // namespace farside::btl
