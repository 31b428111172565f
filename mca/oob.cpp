#include "mca/oob.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "opal/bytes.hpp"
#include "opal/error.hpp"
#include "opal/log.hpp"
#include "opal/topology.hpp"

namespace farside::btl::oob {
namespace {

using namespace std::chrono_literals;
using Host = std::array<std::uint8_t, 16>;

constexpr std::array<std::uint8_t, 12> ipv4_prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xFF, 0xFF};
constexpr Host ipv6_loopback{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};

constexpr Clock::duration probe_interval = 500ms;
constexpr Clock::duration connect_timeout = 2s;
/// A context that has been rung answers a probe well within this.
constexpr Clock::duration answer_time = 500ms;
/// For a fabric's own retries to get through, after a probe has begun or a stop has ended.
constexpr Clock::duration first_grace = 2s;
constexpr Clock::duration grace_after_stop = 10s;

bool is_ipv4(const Host& host) {
    return std::equal(ipv4_prefix.begin(), ipv4_prefix.end(), host.begin());
}

Host host_of(const Network& network) {
    if (network.size == sizeof(Host)) return network.address;
    Host host{};
    std::copy_n(network.address.begin(), 4, std::ranges::copy(ipv4_prefix, host.begin()).out);
    return host;
}

/// A SocketAddress as system calls take it.
class SystemAddress {
public:
    explicit SystemAddress(const SocketAddress& address) noexcept {
        if (is_ipv4(address.host)) {
            sockaddr_in ipv4{AF_INET, htons(address.port), {}, {}};
            std::memcpy(&ipv4.sin_addr, &address.host[ipv4_prefix.size()], sizeof ipv4.sin_addr);
            store(&storage_, ipv4);
        } else {
            sockaddr_in6 ipv6{AF_INET6, htons(address.port), 0, {}, 0};
            std::memcpy(&ipv6.sin6_addr, address.host.data(), sizeof ipv6.sin6_addr);
            store(&storage_, ipv6);
        }
    }

    [[nodiscard]] Descriptor open_socket(int type) const noexcept {
        return Descriptor(socket(storage_.ss_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    }
    [[nodiscard]] sockaddr* get() noexcept { return reinterpret_cast<sockaddr*>(&storage_); }

    socklen_t size = sizeof(sockaddr_in6);

private:
    sockaddr_storage storage_{};
};

/// A socket on any free port, which it stores in `port`.
Descriptor bind_socket(const Host& host, int type, std::uint16_t& port) {
    SystemAddress address({host, 0});
    Descriptor bound = address.open_socket(type);
    if (!bound || bind(bound.get(), address.get(), address.size) != 0 ||
        (type == SOCK_STREAM && listen(bound.get(), SOMAXCONN) != 0) ||
        getsockname(bound.get(), address.get(), &address.size) != 0) {
        explain(Topic::btl, "going without an out-of-band socket: ", errno_text(errno));
        return {};
    }
    port = SocketAddress::of(address.get()).value_or(SocketAddress{}).port;
    return bound;
}

void set_socket_option(const Descriptor& socket, int level, int name, auto value) noexcept {
    setsockopt(socket.get(), level, name, &value, sizeof value);
}

std::uint32_t own_network_namespace() {
    struct stat file {};
    stat("/proc/self/ns/net", &file);
    return machine_id() ^ static_cast<std::uint32_t>(file.st_ino);
}

}  // namespace

std::optional<SocketAddress> SocketAddress::of(const void* socket_address) {
    const std::optional<Network> network = Network::of(socket_address);
    if (!network) return std::nullopt;
    // Both families keep the port in the same place.
    return SocketAddress{host_of(*network), ntohs(load<sockaddr_in>(socket_address).sin_port)};
}

std::optional<Network> default_host(bool single_node) {
    try {
        return choose_interfaces(system_interfaces(), users_interface_rules(single_node))
            .front()
            .network;
    } catch (const Error& error) {
        explain(Topic::btl, "going without out-of-band sockets: ", error.what());
        return std::nullopt;
    }
}

Sockets::Sockets(const std::optional<Network>& host, bool answers_probes) {
    if (!host) return;
    address_.host = host_of(*host);
    address_.network_namespace = own_network_namespace();
    bell_ = bind_socket(address_.host, SOCK_DGRAM, address_.bell_port);
    // The least that the kernel allows: each ring that it keeps is another wake-up.
    if (bell_) set_socket_option(bell_, SOL_SOCKET, SO_RCVBUF, 0);
    if (answers_probes) listener_ = bind_socket(address_.host, SOCK_STREAM, address_.probe_port);
}

bool Sockets::reaches(const Address& peer) const noexcept {
    if (!bell_) return false;
    if (peer.network_namespace == address_.network_namespace) return true;
    const auto is_loopback = [](const Host& host) {
        return is_ipv4(host) ? host[ipv4_prefix.size()] == 127 : host == ipv6_loopback;
    };
    return !is_loopback(address_.host) && !is_loopback(peer.host) && peer.host != address_.host;
}

void Sockets::ring(const Address& peer) const noexcept {
    if (peer.bell_port == 0 || !reaches(peer)) return;
    SystemAddress to({peer.host, peer.bell_port});
    sendto(bell_.get(), "", 1, MSG_NOSIGNAL, to.get(), to.size);
}

void Sockets::answer_probes() noexcept {
    pollfd waiting{.fd = listener_.get(), .events = POLLIN, .revents = 0};
    if (!listener_ || poll(&waiting, 1, 0) <= 0) return;
    for (int answered = 0; answered < 256; ++answered) {
        if (!Descriptor(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC))) break;
    }
}

Probe::Probe(const SocketAddress& to) noexcept {
    SystemAddress address(to);
    socket_ = address.open_socket(SOCK_STREAM);
    // Hang up with a reset: a library may mistake an orderly end for a request still to come.
    set_socket_option(socket_, SOL_SOCKET, SO_LINGER, linger{.l_onoff = 1, .l_linger = 0});
    set_socket_option(socket_, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_socket_option(socket_, IPPROTO_TCP, TCP_KEEPIDLE, 1);
    set_socket_option(socket_, IPPROTO_TCP, TCP_KEEPINTVL, 1);
    set_socket_option(socket_, IPPROTO_TCP, TCP_KEEPCNT, 127);
    if (connect(socket_.get(), address.get(), address.size) != 0 && errno != EINPROGRESS) {
        error_ = errno;
        socket_ = {};
    }
}

Probe::State Probe::check() noexcept {
    if (!socket_) return State::ended;
    pollfd state{.fd = socket_.get(), .events = POLLOUT | POLLRDHUP, .revents = 0};
    if (poll(&state, 1, 0) <= 0) return State::connecting;
    if (state.revents == POLLOUT) return State::open;
    socklen_t size = sizeof error_;
    getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, &error_, &size);
    socket_ = {};
    return State::ended;
}

bool Probe::is_unanswered() const noexcept {
    tcp_info state{};
    socklen_t size = sizeof state;
    return getsockopt(socket_.get(), IPPROTO_TCP, TCP_INFO, &state, &size) == 0 &&
           state.tcpi_probes >= 3;
}

StopDetector::StopDetector(const Sockets& own, const Address& peer, Clock::time_point now) noexcept
    : own_(own),
      peer_(peer),
      probe_started_(now - probe_interval),
      grace_ends_(now + first_grace) {}

bool StopDetector::may_be_stopped(Clock::time_point now) noexcept {
    if (peer_.probe_port == 0 || !own_.reaches(peer_)) return now < grace_ends_;
    if (probe_) check_probe(now);
    // Each miss puts the next probe off further, up to eight intervals.
    if (!probe_ && now >= probe_started_ + std::clamp(misses_, 1U, 8U) * probe_interval) {
        probe_.emplace(SocketAddress{peer_.host, peer_.probe_port});
        probe_started_ = now;
        probe_opened_.reset();
    }
    return misses_ < 2 || now < grace_ends_;
}

void StopDetector::check_probe(Clock::time_point now) noexcept {
    const Probe::State state = probe_->check();
    if (state == Probe::State::connecting && now < probe_started_ + connect_timeout) return;
    if (state != Probe::State::open || probe_->is_unanswered()) {
        probe_.reset();
        ++misses_;
    } else if (!probe_opened_) {
        probe_opened_ = now;
        own_.ring(peer_);
    } else if (now >= *probe_opened_ + answer_time) {
        misses_ = 0;
        grace_ends_ = now + grace_after_stop;
    }
}

}  // namespace farside::btl::oob
