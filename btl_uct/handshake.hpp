#pragma once

#include <atomic>
#include <vector>

#include "btl_uct/endpoints.hpp"
#include "btl_uct/interface.hpp"
#include "opal/system.hpp"

namespace farside::btl::uct {

/// Connects endpoint to endpoint, by messages on the auxiliary transport.
///
/// There is one message, the connection request: the sender's address, its endpoint's address, and
/// whether that endpoint is connected yet. A side sends one when it first posts, and one when the
/// peer's first request has let it connect. It may post once the peer has said that it is
/// connected. Neither side leads, so simultaneous connects are no special case.
class Handshake final : Interface::EventHandler, Receiver {
public:
    /// `own` is the context's packed address, which need not be filled in until start().
    Handshake(const Domain& domain, const std::string& device, const Interface& main,
              Endpoints& endpoints, const Bytes& own, std::uint64_t secret,
              const oob::Sockets& oob);

    [[nodiscard]] InterfaceAddress address() const noexcept { return auxiliary_.address(); }

    /// Makes the peer's endpoint, and sees to it that it becomes ready or fails.
    void start(Endpoint& peer) noexcept;

    /// For a peer that hasn't finished the handshake: whether that may be because it is stopped.
    [[nodiscard]] bool may_be_stopped(Endpoint& peer, oob::Clock::time_point now) noexcept;

    /// Costs two loads unless a handshake is under way or a packet has come.
    unsigned progress() noexcept {
        return busy() || signalled_.load(std::memory_order_relaxed) ? advance() : 0;
    }
    [[nodiscard]] bool busy() const noexcept { return !unfinished_.empty(); }

    [[nodiscard]] Sleep prepare_to_sleep() noexcept;
    /// Readable when either interface has an event.
    [[nodiscard]] int wait_descriptor() const noexcept { return either_.get(); }

private:
    unsigned advance() noexcept;
    void accept(Endpoint& peer, ByteView endpoint_address, bool peer_connected) noexcept;
    void check_timeout(Endpoint& peer, oob::Clock::time_point now) noexcept;
    void send_request(Endpoint& peer);
    [[nodiscard]] Bytes endpoint_address(const Endpoint& peer) const;
    /// Fails the peer, and returns false, unless `code` is success.
    bool succeeds(Endpoint& peer, ucs_status_t code) noexcept;

    void on_message(std::uint64_t source, std::uint8_t tag, ByteView request) noexcept override;
    void on_failure(btl::Endpoint& /*peer*/, const Failure& /*failure*/) noexcept override {}
    void on_endpoint_error(uct_ep_h endpoint, ucs_status_t code) noexcept override;
    void on_event() noexcept override;

    const Interface& main_;
    Endpoints& endpoints_;
    const Bytes& own_;
    std::uint64_t secret_;
    const oob::Sockets& oob_;
    oob::Clock::duration timeout_;
    std::vector<Endpoint*> unfinished_;
    std::atomic<bool> signalled_{true};  // at first, so that progress() arms the interface
    Descriptor signal_;
    Descriptor either_;
    Interface auxiliary_;
};

}  // namespace farside::btl::uct
