#pragma once

// What contexts tell each other. Both ends have the same byte order.

#include <array>
#include <cstddef>
#include <cstdint>

#include "mca/envelope.hpp"

namespace farside::btl::verbs {

// A connection has a queue pair for each size class of message, and one for put, get and atomics,
// which therefore never wait behind a message that waits for a buffer. Where either end can't
// afford four, everything goes through the last, which receives into the largest buffers.
inline constexpr std::size_t small_class = 0;
inline constexpr std::size_t size_classes = 3;
inline constexpr std::size_t rdma_queue = size_classes;
inline constexpr std::size_t queue_pairs = size_classes + 1;

/// A count for each size class, and then one for the slots of the eager ring.
using Credits = std::array<std::uint8_t, size_classes + 1>;
inline constexpr std::size_t ring_credit = size_classes;

enum class Fabric : std::uint8_t { infiniband, roce_v1, roce_v2_ipv4, roce_v2_ipv6 };

struct Address {
    static constexpr std::uint16_t this_version = 0x7603;

    std::uint64_t secret = 0;
    std::array<std::uint8_t, 16> gid{};
    std::uint32_t datagram_queue = 0;
    std::uint32_t bell_queue = 0;  ///< 0 if there is no bell
    std::uint32_t max_message = 0;
    std::uint16_t version = this_version;
    std::uint16_t lid = 0;
    Fabric fabric = Fabric::infiniband;
    std::uint8_t mtu = 0;             ///< an ibv_mtu
    std::uint8_t reads_served = 0;    ///< at once, per queue pair
    std::uint8_t one_queue_pair = 0;  ///< it never takes four for a connection
    std::uint32_t unused = 0;
};

/// Registered memory, as a peer names it.
struct RemoteSpan {
    std::uint64_t address = 0;
    std::uint64_t size = 0;
    std::uint32_t key = 0;
    std::uint32_t unused = 0;
};

/// The handshake's one datagram. It states all that its sender knows, so it may be lost, repeated,
/// or cross one from the other side.
struct Handshake {
    enum class Stage : std::uint8_t {
        idle,       ///< the sender has no queue pairs for the receiver; it needs no answer
        calling,    ///< it has queue pairs, and doesn't know the receiver's
        listening,  ///< its queue pairs receive, and it doesn't know whether the receiver's do
        connected,  ///< it needs no answer
        gone,       ///< it has failed or left, for good
    };

    std::uint64_t secret = 0;  ///< the receiver's
    Address sender;
    RemoteSpan flags;
    /// Rises whenever the sender takes queue pairs for this receiver or gives them up.
    std::uint64_t generation = 0;
    std::uint64_t receivers_generation = 0;  ///< which it is listening or connected to
    // Over all of the two ends' connections.
    std::uint64_t messages_sent = 0;
    std::uint64_t messages_received = 0;
    std::array<std::uint32_t, queue_pairs> queue_numbers{};  ///< 0 for those that it lacks
    std::uint32_t first_packet = 0;
    Credits credits{};
    Stage stage = Stage::idle;
    std::array<std::uint8_t, 7> unused{};
};

/// Starts every frame on a connection.
struct Header {
    enum class Kind : std::uint8_t {
        message,     ///< an Envelope and its payload follow
        credits,     ///< nothing follows
        ring_offer,  ///< the RemoteSpan of an eager ring follows
        fin,         ///< the sender's last; its Handshake::messages_sent follows
    };

    Credits returned{};
    Kind kind = Kind::message;
    std::array<std::uint8_t, 3> unused{};
};

inline constexpr std::size_t frame_overhead = sizeof(Header) + sizeof(Envelope);
inline constexpr std::size_t small_frame = 512;

/// Precedes a frame in a slot of an eager ring.
struct RingPrefix {
    std::uint64_t checksum;  ///< a hash of all that follows it
    std::uint32_t sequence;
    std::uint32_t frame_size;
};

inline constexpr std::size_t ring_slot_size =
    round_up(sizeof(RingPrefix) + small_frame, cache_line);

/// Memory that each end of a connection opens to the other's adapter. The shared fields are single
/// bytes, which can't be torn.
struct RingFlags {
    std::uint8_t ring_closed = 0;   ///< written by the peer: don't use its ring
    std::uint8_t ring_claims = 0;   ///< read by the peer: slots of its ring taken so far
    std::uint8_t peers_claims = 0;  ///< where we read the peer's `ring_claims` to
    std::uint8_t discarded = 0;     ///< where reads land that only confirm earlier work
    std::uint8_t no = 0;            ///< what we write to the peer's `ring_closed`
    std::uint8_t yes = 1;
};

}  // namespace farside::btl::verbs
