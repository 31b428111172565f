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
class Vigil {
public:
    Vigil(const Address& peer, Provider::Medium medium);

    /// Ends a wait: the peer has answered.
    void stand_down() noexcept {
        if (since_) [[unlikely]]
            reset();
    }
    /// Starts or continues a wait, and never blocks. Returns the library's code for why the peer
    /// is certainly gone, or 0.
    [[nodiscard]] int keep(Clock::time_point now) noexcept;
    [[nodiscard]] Clock::duration waited(Clock::time_point now) const noexcept {
        return now - since_.value_or(now);
    }

private:
    void reset() noexcept;
    int knock() noexcept;
    int hear_answer() noexcept;
    [[nodiscard]] int look_for_process() const noexcept;

    Provider::Medium medium_;
    std::int32_t process_;
    Bytes name_;
    std::optional<Clock::time_point> since_;
    Clock::time_point next_check_;
    Descriptor knocking_;
};

class Peer final : public Endpoint, public FifoItem {
    OBJ_CLASS(Peer, Endpoint);

public:
    Peer(const Address& address, fi_addr_t inserted, Provider::Medium medium)
        : destination(inserted), secret(address.identity.secret), vigil(address, medium) {}

    fi_addr_t destination;
    std::uint64_t secret;
    std::uint32_t operations = 0;  ///< in flight
    std::uint32_t fragments = 0;   ///< that those hold
    bool connected = false;        ///< a post has been accepted
    Failure failure;
    Vigil vigil;
};

}  // namespace farside::btl::ofi
