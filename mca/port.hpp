#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "mca/btl.hpp"

namespace farside::btl {

/// Another process's port. It lives as long as the port that connected to it.
class Peer;

/// Memory that is open to peers on every rail, until this object goes.
class FARSIDE_API Exposure : public Object {
    OBJ_CLASS(Exposure, Object);

public:
    Bytes key;  ///< for a peer's Port::import()
};

/// A peer's Exposure.
class FARSIDE_API RemoteMemory : public Object {
    OBJ_CLASS(RemoteMemory, Object);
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

/// Tags from here on are the port's own.
inline constexpr std::uint8_t first_reserved_tag = 0xF8;

/// What every user of a BTL needs, written once: a context on each of a component's devices (its
/// rails), a backlog in place of `try_again`, local registration, and splitting and striping.
/// The BTL contract's rules on threads, order and callbacks hold for a port as for a context.
class FARSIDE_API Port {
public:
    /// Opens the component's devices, nearest first. Throws, with the cause, if none carries
    /// messages.
    Port(Component& component, const Query& query, std::uint64_t name, PortListener& listener);
    Port(const Port&) = delete;
    Port& operator=(const Port&) = delete;
    ~Port();

    [[nodiscard]] Bytes address() const;
    /// Whether messages can reach that address. Contacts nobody.
    [[nodiscard]] bool reaches(ByteView address) const;
    /// Returns at once, and the same peer for the same address.
    Peer& connect(ByteView address);

    /// What the rails to `peer` offer together. Put, get and atomics are `none` unless they work
    /// on memory given to expose().
    [[nodiscard]] const Capabilities& capabilities(const Peer& peer) const noexcept;
    /// The same for the best-connected peer that there could be.
    [[nodiscard]] const Capabilities& capabilities() const noexcept;
    /// The devices that reach `address`, for people.
    [[nodiscard]] std::string devices(ByteView address) const;

    /// As Context::allocate, for a message to `peer`.
    [[nodiscard]] Fragment* allocate(Peer& peer, std::size_t size);
    void release(Peer& peer, Fragment& fragment) noexcept;
    /// Always takes the fragment. The listener hears of a failure, from progress().
    void send(Peer& peer, Fragment& fragment) noexcept;
    /// Whether posts to `peer` are waiting in the backlog.
    [[nodiscard]] bool congested(const Peer& peer) const noexcept;

    /// Throws, naming the limit that was met.
    Ref<Exposure> expose(std::byte* start, std::size_t size);
    Ref<RemoteMemory> import(Peer& peer, ByteView key);

    // Transfers of any size above 0, from and to any memory. Unless the call throws, `done` runs
    // exactly once, from progress(), when the whole has completed remotely or has failed.
    // `memory` and the local buffer must live until then.
    void put(Peer& peer, const std::byte* from, std::size_t size, const RemoteMemory& memory,
             std::uint64_t offset, Completion& done);
    void get(Peer& peer, std::byte* to, std::size_t size, const RemoteMemory& memory,
             std::uint64_t offset, Completion& done);
    /// All ports' atomics on one word go through one device of its owner.
    void atomic(Peer& peer, const Atomic& operation, const RemoteMemory& memory,
                std::uint64_t offset, std::uint64_t& result, Completion& done);

    /// Gives up on a peer: what is still in the backlog fails, as does every later operation.
    void abandon(Peer& peer, const Failure& failure) noexcept;

    unsigned progress() noexcept;
    /// Whether anything that was posted, to a peer that has not failed, still needs progress().
    [[nodiscard]] bool busy() const noexcept;
    [[nodiscard]] Sleep prepare_to_sleep() noexcept;
    [[nodiscard]] std::vector<int> wait_descriptors() const;
};

}  // namespace farside::btl
