#pragma once

#include <memory>
#include <string_view>
#include <unordered_map>

#include "btl_uct/address.hpp"
#include "btl_uct/handles.hpp"

namespace farside::btl::uct {

class RdmaOperation;

/// A peer context. It has no UCT endpoint until one side first posts to the other.
class Endpoint final : public btl::Endpoint, public FifoItem {
    OBJ_CLASS(Endpoint, btl::Endpoint);

public:
    /// Throws if `packed` is malformed.
    explicit Endpoint(ByteView packed);

    const Bytes packed_address;
    const Address address;

    EndpointHandle handle;
    bool ready = false;      ///< `handle` is connected at both ends, and has not failed
    bool requested = false;  ///< by connect(), rather than only by the peer's handshake
    unsigned in_flight = 0;  ///< sends and transfers that UCT still refers to
    unsigned refusals = 0;   ///< posts that found no room
    Failure failure;
    RdmaOperation* unconfirmed = nullptr;  ///< the first of the puts that no read follows yet
    unsigned confirming_reads = 0;
    bool unfenced_atomic = false;  ///< posted since the last get
    oob::Clock::time_point next_keepalive;

    struct {
        EndpointHandle auxiliary;  ///< on the auxiliary transport
        bool connected = false;    ///< `handle` knows the peer's endpoint
        bool request_due = false;
        oob::Clock::time_point started;
        std::unique_ptr<oob::StopDetector> stop_detector;  ///< only while the peer is slow
    } handshake;
};

/// A context's endpoints, and their failures.
class Endpoints {
public:
    /// The same endpoint for the same address.
    Endpoint& find(ByteView address);
    /// As find(), for an endpoint whose failure the Receiver is to hear of.
    Endpoint& request(ByteView address);

    /// Only records the failure, so UCT's callbacks may call it. The first one counts.
    void fail(Endpoint& peer, ucs_status_t code) noexcept;
    void fail(uct_ep_h handle, ucs_status_t code) noexcept;
    void fail_all(ucs_status_t code) noexcept;

    [[nodiscard]] bool have_failures() const noexcept { return !unreported_.empty(); }
    unsigned report_failures(Receiver& receiver) noexcept;

    /// Closes a failed endpoint, once UCT has given back all that was in flight on it.
    static void retire(Endpoint& peer) noexcept {
        if (peer.failure && peer.in_flight == 0) peer.handle.reset();
    }

    /// Must precede the closing of the interfaces.
    void close() noexcept;

private:
    std::unordered_map<std::string_view, Ref<Endpoint>> by_address_;
    Fifo<Endpoint> unreported_;
};

}  // namespace farside::btl::uct
