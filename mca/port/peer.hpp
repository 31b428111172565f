#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "mca/btl.hpp"
#include "opal/intrusive_queue.hpp"

namespace farside::btl {

class Rail;
class RailProbe;
class Transfer;

/// One of our rails, paired with one of a peer's that it reaches.
struct Path {
    Rail* rail = nullptr;
    std::size_t far_rail = 0;

    bool operator==(const Path&) const = default;
};

/// How each kind of operation gets to a peer.
struct Route {
    std::optional<Path> messages;
    std::vector<Path> candidates;  ///< for messages, best first
    std::vector<Path> data;        ///< alike, so that a transfer may be striped over them
    std::optional<Path> atomics;
};

/// Another process's port. It lives as long as the port that connected to it.
class Peer {
public:
    [[nodiscard]] std::uint64_t name() const noexcept { return name_; }
    /// Why the port gave up on this peer, if it has.
    [[nodiscard]] const Failure& failure() const noexcept { return failure_; }

    Peer* next = nullptr;  ///< for the port's IntrusiveQueue

private:
    friend class InlinePut;
    friend class Port;
    friend class Rail;
    friend class Transfer;

    // All that a send looks at.
    Context* context_ = nullptr;
    Endpoint* endpoint_ = nullptr;
    bool direct_ = true;      ///< nothing keeps a message from going straight to the context
    bool undecided_ = false;  ///< a probe may yet choose another context, so messages are spills

    bool scheduled_ = false;  ///< stands in the port's queue of peers that need attention
    bool failure_reported_ = false;

    // The backlog. Messages never wait behind transfers.
    Fragment* first_message_ = nullptr;
    Fifo<Fragment> later_messages_;
    Fragment* first_spill_ = nullptr;
    Fifo<Fragment> later_spills_;
    IntrusiveQueue<Transfer> transfers_;

    std::size_t unfinished_transfers_ = 0;
    std::set<std::pair<Context*, Endpoint*>>
        transfer_ends_;  ///< of each path that has been given a key
    std::size_t bounce_bytes_ = 0;

    std::shared_ptr<RailProbe> probe_;  ///< null if there is only one path
    std::vector<std::size_t> lanes_;    ///< the data paths to use, by index; empty until known
    std::size_t max_inline_ = 0;        ///< of the first of those, or 0 once the peer has failed
    std::uint32_t top_speed_ = 0;       ///< of those, or 0 unless all are known

    std::uint64_t name_ = 0;
    Bytes address_;
    Route route_;
    Capabilities capabilities_;
    Failure failure_;
};

}  // namespace farside::btl
