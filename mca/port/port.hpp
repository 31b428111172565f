#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "mca/btl.hpp"
#include "mca/port/peer.hpp"

namespace farside::btl {

class LocalRegions;
struct RailList;
struct TransferPools;

/// Memory that is open to peers on every rail, until this object goes.
class FARSIDE_API Exposure : public Object {
    OBJ_CLASS(Exposure, Object);

public:
    ~Exposure() override;

    static constexpr std::size_t max_key_size = 512;
    /// For Port::import() in any peer, which needs exactly these bytes, however they get there and
    /// wherever they lie. They are 16, and for each rail 8 and its transport's key: 48 in all for
    /// one rail of verbs.
    Bytes key;

private:
    friend class Port;
    struct Registration {
        Ref<Context> context;  // so that the port may go first
        Ref<Region> region;
        std::shared_ptr<LocalRegions> listed_in;
    };
    std::vector<Registration> registrations_;
};

/// A peer's Exposure.
class FARSIDE_API RemoteMemory : public Object {
    OBJ_CLASS(RemoteMemory, Object);
    friend class Port;
    friend class Transfer;

    /// The memory as one path sees it.
    struct Lane {
        Ref<Context> context;  // so that the port may go first
        Ref<RemoteKey> key;
        Rail* rail = nullptr;
        Endpoint* endpoint = nullptr;
    };

    const Peer* peer_ = nullptr;
    std::uint64_t size_ = 0;
    std::vector<Lane> data_;
    Lane atomics_;
};

/// In which order an adapter may store separate puts to an exposure.
enum class Ordering : std::uint8_t {
    strict,   ///< as they arrive: for words that a CPU polls, such as locks
    relaxed,  ///< in any order, where that is faster. Completion still means that all is there
};

class PortListener {
public:
    /// As Receiver::on_message.
    virtual void on_message(std::uint64_t source, std::uint8_t tag, ByteView payload) noexcept = 0;
    /// Messages to the port named `peer` may have been lost, and all later operations on it fail.
    virtual void on_peer_failed(std::uint64_t peer, const Failure& failure) noexcept = 0;

protected:
    ~PortListener() = default;
};

/// Tags from here on are kept for the control messages of ports and the completion model.
inline constexpr std::uint8_t first_reserved_tag = 0xF8;

/// What one of a port's devices has carried for it by put and get.
struct RailTraffic {
    std::string device;
    std::uint64_t bytes;
    std::uint64_t copied;  ///< those of them that went through a bounce buffer
};

/// What every user of a BTL needs, written once: a context on each of a component's devices (its
/// rails), a backlog in place of `try_again`, local registration, and splitting and striping.
/// The BTL contract's rules on threads, order and callbacks hold for a port as for a context.
class FARSIDE_API Port : NonMovable {
public:
    /// Opens the component's devices, best first. Throws, with the cause, if none carries
    /// messages.
    Port(Component& component, const Query& query, std::uint64_t name, PortListener& listener);
    ~Port();

    [[nodiscard]] Bytes address() const;
    /// Whether messages can reach that address. Contacts nobody.
    [[nodiscard]] bool reaches(ByteView address) const;
    /// Returns at once, and the same peer for the same address. Throws if it is out of reach.
    Peer& connect(ByteView address);

    /// What the rails to `peer` offer together. Put, get and atomics are `none` unless they work
    /// on memory given to expose(). `max_message` is the same for every peer. `atomics` turns to
    /// `none` if the one rail for them proves to lead nowhere; those that were posted then complete
    /// with Status::unsupported, having done nothing, and the peer has not failed.
    [[nodiscard]] const Capabilities& capabilities(const Peer& peer) const noexcept {
        return peer.capabilities_;
    }
    /// The same for the best-connected peer that there could be.
    [[nodiscard]] const Capabilities& capabilities() const noexcept { return capabilities_; }
    /// The devices that reach `address`, for people.
    [[nodiscard]] std::string devices(ByteView address) const;
    [[nodiscard]] std::vector<RailTraffic> traffic() const;

    /// As Context::allocate, for a message to `peer`.
    [[nodiscard]] Fragment* allocate(Peer& peer, std::size_t size) {
        return peer.undecided_ ? &spill(size) : peer.context_->allocate(size);
    }
    /// A stand-in for when there is none. Once sent, it waits in the backlog for a real one.
    [[nodiscard]] static Fragment& spill(std::size_t size);
    /// One or the other, and for a congested peer no fragment that others may need.
    [[nodiscard]] Fragment& draft(Peer& peer, std::size_t size) {
        Fragment* fragment = congested(peer) ? nullptr : allocate(peer, size);
        return fragment ? *fragment : spill(size);
    }
    void release(Peer& peer, Fragment& fragment) noexcept {
        fragment.spilled ? fragment.release() : peer.context_->release(fragment);
    }
    /// Always takes the fragment. The listener hears of a failure, from progress().
    /// The fragment's completion, if it has one, runs exactly once, from progress().
    void send(Peer& peer, Fragment& fragment) noexcept {
        if (!peer.direct_ || fragment.completion || fragment.spilled) [[unlikely]] {
            send_with_care(peer, fragment);
            return;
        }
        const Posted posted = peer.context_->send(*peer.endpoint_, fragment);
        if (!accepted(posted)) [[unlikely]] {
            hold_back(peer, fragment, posted);
        }
    }
    /// Whether posts to `peer` are waiting in the backlog.
    [[nodiscard]] bool congested(const Peer& peer) const noexcept {
        return peer.first_message_ || peer.first_spill_ || !peer.transfers_.empty();
    }

    /// Registers on every rail, and throws, naming the limit that was met. The cost hardly depends
    /// on the number of offsets that peers use, so expose one block in place of many small things.
    Ref<Exposure> expose(std::byte* start, std::size_t size, Ordering ordering = Ordering::strict);
    /// Contacts nobody.
    Ref<RemoteMemory> import(Peer& peer, ByteView key);

    // Transfers of any size above 0, from and to any memory. Unless the call throws,
    // `done.complete()` runs exactly once, from progress(), when the whole has completed remotely
    // or has failed. `memory` must live until then, and so must the local buffer, but for a put's.

    /// Returns true if `from` may be reused already, having been inlined or copied. If not, it may
    /// be from `done.complete_locally()` on, which runs at most once, from progress(); or from
    /// `done.complete()`, if that comes without it.
    bool put(Peer& peer, const std::byte* from, std::size_t size, const RemoteMemory& memory,
             std::uint64_t offset, Completion& done);
    void get(Peer& peer, std::byte* to, std::size_t size, const RemoteMemory& memory,
             std::uint64_t offset, Completion& done);
    /// All ports' atomics on one word go through one device of its owner.
    void atomic(Peer& peer, const Atomic& operation, const RemoteMemory& memory,
                std::uint64_t offset, std::uint64_t& result, Completion& done);
    /// An atomic, and then a get into `to`, on the same device, which reads the peer's memory only
    /// after the atomic has changed it. `done` is for both. That takes one round trip with
    /// `gets_follow_atomics`, and otherwise two. It ends a batch.
    void atomic_then_get(Peer& peer, const Atomic& operation, const RemoteMemory& memory,
                         std::uint64_t offset, std::uint64_t& result, std::span<std::byte> to,
                         std::uint64_t get_offset, Completion& done);

    /// The transfers that follow may be held back, and then go behind one doorbell for each peer,
    /// until end_batch(), progress() or prepare_to_sleep(). Any of those ends the batch. Either
    /// call may be repeated, and neither changes what a transfer promises.
    void begin_batch() noexcept;
    void end_batch() noexcept;

    /// Gives up on a peer: what is still in the backlog fails, as does every later operation, and
    /// the listener hears of it. A transfer that a transport holds is recalled, and ends only when
    /// that lets go.
    void abandon(Peer& peer, const Failure& failure) noexcept;

    unsigned progress() noexcept {
        const unsigned events = first_context_->progress();
        return more_to_do_ ? events + progress_the_rest() : events;
    }
    /// Whether anything that was posted, to a peer that has not failed, still needs progress().
    /// Transports don't say whom their unsent messages are for, so once a peer has failed those
    /// count only for `patience_after_failure` from the last send to a live peer.
    [[nodiscard]] bool busy() const noexcept;
    [[nodiscard]] Sleep prepare_to_sleep() noexcept;
    [[nodiscard]] std::vector<int> wait_descriptors() const;
    // As Context's.
    static void ring(Peer& peer) noexcept { peer.context_->ring(*peer.endpoint_); }
    [[nodiscard]] static bool is_alive(Peer& peer, std::chrono::seconds silence) noexcept {
        return !peer.failure_ && peer.context_->is_alive(*peer.endpoint_, silence);
    }
    [[nodiscard]] std::vector<int> bell_descriptors() const;

    static constexpr std::chrono::seconds patience_after_failure{2};

private:
    friend class Transfer;

    static constexpr bool accepted(Posted posted) noexcept {
        return posted == Posted::done || posted == Posted::in_flight;
    }

    void send_with_care(Peer& peer, Fragment& fragment) noexcept;
    void hold_back(Peer& peer, Fragment& fragment, Posted posted) noexcept;
    bool reserve_sent() noexcept;
    void schedule(Peer& peer) noexcept;
    [[nodiscard]] Route route_to(const RailList& address) const;
    bool put_in_pieces(Peer& peer, const std::byte* from, std::size_t size,
                       const RemoteMemory& memory, std::uint64_t offset, Completion& done,
                       Posted tried_inline);
    Transfer& new_transfer(Peer& peer, const RemoteMemory& memory, std::uint64_t offset,
                           std::size_t size, Rdma support, const char* operation, Completion& done);
    unsigned progress_the_rest() noexcept;
    void follow_probe(Peer& peer) noexcept;
    static void choose_lanes(Peer& peer) noexcept;
    [[nodiscard]] std::vector<int> descriptors(int (Context::*of)() const noexcept) const;
    unsigned restart_messages(Peer& peer) noexcept;
    unsigned restart_spills(Peer& peer) noexcept;
    unsigned restart_transfers(Peer& peer) noexcept;
    unsigned run_completions() noexcept;

    Context* first_context_ = nullptr;
    bool more_to_do_ = false;    ///< there are further rails, or a queue below has work
    bool untried_work_ = false;  ///< some of that work waits for progress(), not for a transport

    IntrusiveQueue<Peer> scheduled_;
    IntrusiveQueue<Transfer> finished_;
    std::vector<Completion*> sent_;  ///< of sends that finished at once

    bool awaits_unsignalled_ = false;  ///< fragments for spills, or the end of a probe's patience
    bool lost_a_peer_ = false;
    std::chrono::steady_clock::time_point last_send_;  ///< kept only once `lost_a_peer_`

    std::uint64_t name_;
    std::uint32_t local_rank_;
    PortListener& listener_;
    Capabilities capabilities_;
    std::vector<std::unique_ptr<Rail>> rails_;
    std::unique_ptr<TransferPools> pools_;
    std::map<std::uint64_t, Peer> peers_;  ///< by name
};

}  // namespace farside::btl
