#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "btl_ofi/address.hpp"
#include "btl_ofi/library.hpp"
#include "btl_ofi/provider.hpp"

namespace farside::btl::ofi {

using Clock = std::chrono::steady_clock;

/// Tells a dead peer from a slow one. The library doesn't: to a peer that is gone it tries to
/// connect for ever, and asks us to try again, just as for one that is busy computing.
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

private:
    void reset() noexcept;
    int start_probe() noexcept;
    int check_probe() noexcept;
    [[nodiscard]] int look_for_process() const noexcept;

    Provider::Kind kind_;
    std::int32_t process_;
    Bytes name_;
    std::optional<Clock::time_point> since_;
    Clock::time_point next_check_;
    Descriptor probe_;
};

class Peer final : public Endpoint, public FifoItem {
    OBJ_CLASS(Peer, Endpoint);

public:
    Peer(const Address& address, fi_addr_t inserted, Provider::Kind kind)
        : destination(inserted), secret(address.identity.secret), monitor(address, kind) {}

    fi_addr_t destination;
    std::uint64_t secret;
    std::uint32_t operations = 0;  ///< in flight
    std::uint32_t fragments = 0;   ///< that those hold
    bool connected = false;        ///< a post has been accepted
    Failure failure;
    PeerMonitor monitor;
};

}  // namespace farside::btl::ofi
