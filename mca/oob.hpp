#pragma once

// What the kernel's sockets add, out of band, to a transport built on a network library: a bell,
// and ways to tell a stopped peer from a dead one or a cut link. None of it carries data, and where
// a firewall blocks it, the transport still works.

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>

#include "mca/interfaces.hpp"
#include "opal/system.hpp"

namespace farside::btl::oob {

using Clock = std::chrono::steady_clock;

/// An IP address and a port. IPv4 is in its IPv6-mapped form.
struct FARSIDE_API SocketAddress {
    std::array<std::uint8_t, 16> host{};
    std::uint16_t port = 0;  ///< in the host's byte order

    /// From a sockaddr of either IP family.
    static std::optional<SocketAddress> of(const void* socket_address);
    bool operator==(const SocketAddress&) const = default;
};

/// Where a context's Sockets are. It travels in the context's address; a port of 0 is absent.
struct Address {
    std::array<std::uint8_t, 16> host{};
    std::uint16_t bell_port = 0;
    std::uint16_t probe_port = 0;
    std::uint32_t network_namespace = 0;  ///< equal for processes that share their loopback
};

/// The interface that btl_tcp would like best, for a transport that has no IP address of its own.
FARSIDE_API std::optional<Network> default_host(bool single_node);

/// For a transport that stays on its node.
inline std::optional<Network> loopback_host() { return Network::parse("127.0.0.1/32"); }

/// One context's UDP socket for its bell and, if wanted, TCP listener for peers' StopDetectors.
class FARSIDE_API Sockets {
public:
    /// Goes without a socket that can't be had, and without both if there is no `host`.
    Sockets(const std::optional<Network>& host, bool answers_probes);

    [[nodiscard]] const Address& address() const noexcept { return address_; }
    /// False for a peer whose address would lead somewhere else from here, as its loopback does.
    [[nodiscard]] bool reaches(const Address& peer) const noexcept;

    [[nodiscard]] int bell_descriptor() const noexcept { return bell_.get(); }
    void ring(const Address& peer) const noexcept;

    /// Shows waiting peers that this context is running. Call it before each sleep.
    void answer_probes() noexcept;
    /// The same once in many calls. Call it at each poll.
    void count_poll() noexcept {
        if (++polls_ % 4096 == 0) [[unlikely]]
            answer_probes();
    }

private:
    Descriptor bell_;
    Descriptor listener_;
    Address address_;
    unsigned polls_ = 0;
};

/// A TCP connection that sends nothing. The kernel accepts it for a process that is stopped, keeps
/// acknowledging its keep-alives, and resets it when the process ends.
class FARSIDE_API Probe {
public:
    enum class State : std::uint8_t { connecting, open, ended };

    explicit Probe(const SocketAddress& to) noexcept;

    /// Never blocks.
    State check() noexcept;
    /// Why it has ended, as an errno; 0 if the peer closed it.
    [[nodiscard]] int error() const noexcept { return error_; }
    /// Whether it is open, but its keep-alives go unanswered.
    [[nodiscard]] bool is_unanswered() const noexcept;

private:
    Descriptor socket_;
    int error_ = 0;
};

/// Finds out whether a peer that is silent on its fabric is stopped, for a library that can't tell.
/// A context that runs closes each Probe at once, so one that stays open shows that it doesn't run.
class FARSIDE_API StopDetector {
public:
    StopDetector(const Sockets& own, const Address& peer, Clock::time_point now) noexcept;

    /// Goes on probing, and never blocks. False once probes have shown that the peer is running,
    /// gone or out of reach, and it has had time to answer on the fabric since it was last stopped.
    bool may_be_stopped(Clock::time_point now) noexcept;

private:
    void check_probe(Clock::time_point now) noexcept;

    const Sockets& own_;
    Address peer_;
    std::optional<Probe> probe_;
    Clock::time_point probe_started_;
    std::optional<Clock::time_point> probe_opened_;
    Clock::time_point grace_ends_;
    unsigned misses_ = 0;  ///< probes in a row that didn't find it stopped
};

/// Whether a library's TCP connections between the listeners `own` and `peer` have gone without any
/// acknowledgement, despite retries, for a good part of `silence`. A stopped process's kernel still
/// acknowledges. Looks at every descriptor of the process, so ask seldom.
FARSIDE_API bool tcp_link_is_cut(const SocketAddress& own, const SocketAddress& peer,
                                 std::chrono::seconds silence) noexcept;

}  // namespace farside::btl::oob
