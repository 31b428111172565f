#pragma once

#include <array>
#include <unordered_map>

#include "mca/completion/counter.hpp"
#include "mca/completion/multi_receive.hpp"
#include "mca/port/port.hpp"

namespace farside::btl {

/// What the caller wants of one operation, beyond its being counted.
struct OperationFlags {
    void* context = nullptr;  ///< comes back in the entry
    bool entry = false;       ///< for a success; an error always makes one
    /// Start only when every earlier operation on this peer has completed. Later ones wait too.
    bool fence = false;
    /// Bump the target's counter once the data has been written or read. Not for sends.
    bool count_remotely = false;
    /// As `count_remotely`, and give the target an entry that holds this word.
    std::optional<std::uint64_t> remote_data = std::nullopt;
};

/// A port whose operations end in a completion queue and in counters, not in callbacks. It is built
/// on Port, so it works alike on every BTL, and a plain port pays nothing for it. Its owner
/// serialises calls; the queue and the counters may be read and awaited from any thread.
class FARSIDE_API CompletionPort final : PortListener, NonMovable {
public:
    /// `queue` must outlive the port. A `listener` takes messages and lost peers at once, in place
    /// of
    /// receive buffers and entries.
    CompletionPort(Component& component, const Query& query, std::uint64_t name,
                   CompletionQueue& queue, PortListener* listener = nullptr);
    ~CompletionPort();

    /// For addresses, connections, capabilities and memory. Post and make progress here instead.
    [[nodiscard]] Port& port() noexcept { return port_; }
    /// Throws for `buffer_released`, which has none.
    [[nodiscard]] const Counter& counter(Event event) const {
        return counters_.at(static_cast<std::size_t>(event));
    }

    /// Lends a buffer, of at least `max_message` bytes, for messages from anyone until its release.
    /// Of `flags`, only `context` and `entry` apply.
    void receive_into(std::span<std::byte> buffer, const OperationFlags& flags);

    // These return `in_flight`, or `try_again` if an entry is asked for and the queue is full.
    // Local memory and `memory` must stay valid until the operation has been counted. A write or a
    // read may be empty, and then needs no RDMA.

    /// Completes locally. Throws if the tag is reserved or the payload above `max_message`.
    Posted send(Peer& peer, std::uint8_t tag, ByteView payload, const OperationFlags& flags = {});
    Posted write(Peer& peer, ByteView from, const RemoteMemory& memory, std::uint64_t offset,
                 const OperationFlags& flags = {});
    Posted read(Peer& peer, std::span<std::byte> to, const RemoteMemory& memory,
                std::uint64_t offset, const OperationFlags& flags = {});
    /// A read if there is a `result`, and otherwise a write.
    Posted atomic(Peer& peer, const Atomic& operation, const RemoteMemory& memory,
                  std::uint64_t offset, std::uint64_t* result, const OperationFlags& flags = {});

    unsigned progress() noexcept;
    [[nodiscard]] bool busy() const noexcept;

    // These make progress, and sleep whenever there is none to make.
    [[nodiscard]] std::optional<Entry> wait_for_entry(std::chrono::milliseconds timeout);
    /// As Counter::wait.
    Awaited wait_for_count(Event event, std::uint64_t threshold, std::chrono::milliseconds timeout,
                           std::uint64_t known_errors = 0);

private:
    class Operation;

    /// The operations on one peer.
    struct PeerQueue {
        IntrusiveQueue<Operation> waiting;  ///< a fenced one, and those behind it
        std::size_t active = 0;
    };

    void on_message(std::uint64_t source, std::uint8_t tag, ByteView payload) noexcept override;
    void on_peer_failed(std::uint64_t peer, const Failure& failure) noexcept override;
    bool on_notification(std::uint64_t source, ByteView payload) noexcept;
    void record(const Entry& entry, bool wanted) noexcept;

    template <class Prepare>
    Posted post(Peer& peer, Event event, ByteView local, const OperationFlags& flags,
                const Prepare& prepare);
    void start_waiting(PeerQueue& peer_queue) noexcept;
    void start(Operation& operation) noexcept;
    void send_message(Operation& operation) noexcept;
    void defer(Operation& operation, const Failure& failure) noexcept;
    void on_step_complete(Operation& operation, const Failure& failure) noexcept;
    void progress_until(const std::function<bool()>& condition, std::chrono::milliseconds timeout);

    CompletionQueue& queue_;
    PortListener* listener_;
    std::array<Counter, counted_events> counters_;
    std::unique_ptr<FreeList<Operation>> operations_;
    std::unordered_map<const Peer*, PeerQueue> peer_queues_;
    IntrusiveQueue<Operation> deferred_;  ///< with a step that ended outside progress()
    Port port_;
    MultiReceive receives_;
};

}  // namespace farside::btl
