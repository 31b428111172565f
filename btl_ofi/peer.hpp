#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>

#include "btl_ofi/address.hpp"
#include "btl_ofi/library.hpp"
#include "btl_ofi/provider.hpp"
#include "mca/oob.hpp"

namespace farside::btl::ofi {

using Clock = std::chrono::steady_clock;

/// Notices that a peer on sockets or shm is gone. The library doesn't: it tries to connect for
/// ever, and asks us to try again, just as for a peer that is busy computing.
class PeerMonitor {
public:
    PeerMonitor(const Address& peer, Provider::Kind kind);

    /// Ends a wait: the peer has answered.
    void end_wait() noexcept {
        if (since_) [[unlikely]]
            reset();
    }
    /// Starts or continues a wait, and never blocks. Returns the library's code for why the peer
    /// is certainly gone, or 0.
    [[nodiscard]] int check(Clock::time_point now) noexcept;
    [[nodiscard]] Clock::duration waited(Clock::time_point now) const noexcept {
        return now - since_.value_or(now);
    }

    /// For sockets: where the peer's provider listens.
    [[nodiscard]] oob::SocketAddress listener() const noexcept;
    /// For shm: the library's code for why the peer is gone, or 0.
    [[nodiscard]] int look_for_process() const noexcept;

private:
    void reset() noexcept;
    int probe_listener() noexcept;

    Provider::Kind kind_;
    std::int32_t process_;
    Bytes name_;
    std::optional<Clock::time_point> since_;
    Clock::time_point next_check_;
    std::optional<oob::Probe> probe_;
};

class Peer final : public Endpoint, public FifoItem {
    OBJ_CLASS(Peer, Endpoint);

public:
    Peer(const Address& address, fi_addr_t inserted, Provider::Kind kind)
        : destination(inserted),
          secret(address.identity.secret),
          source(address.identity.source),
          oob(address.identity.oob),
          monitor(address, kind) {}

    fi_addr_t destination;
    std::uint64_t secret;
    std::uint32_t operations = 0;  ///< in flight
    std::uint32_t fragments = 0;   ///< that those hold
    std::uint32_t atomics = 0;     ///< among those
    std::uint32_t confirming_reads = 0;
    Operation* unconfirmed = nullptr;  ///< the first of the puts that no read follows yet
    bool connected = false;            ///< a post has been accepted
    bool keepalive_accepted = false;   ///< the latest one
    Failure failure;

    std::uint64_t source;
    oob::Address oob;
    Clock::time_point next_keepalive;
    PeerMonitor monitor;
    std::unique_ptr<oob::StopDetector> stop_detector;  ///< only while it is silent
};

/// `name` is an endpoint's, on a provider of sockets.
oob::SocketAddress socket_address_in(ByteView name) noexcept;

}  // namespace farside::btl::ofi
