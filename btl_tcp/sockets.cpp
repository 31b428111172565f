#include "btl_tcp/sockets.hpp"

#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/resource.h>

#include <algorithm>
#include <cerrno>

#include "btl_tcp/ports.hpp"

namespace farside::btl::tcp {
namespace {

constexpr int socket_flags = SOCK_NONBLOCK | SOCK_CLOEXEC;

/// The limit is left alone until it is met, because select() can't take high numbers.
template <class Open>
Descriptor open_within_limit(Open open) noexcept {
    const int number = open();
    rlimit limit{};
    if (number >= 0 || errno != EMFILE || getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return Descriptor(number);
    limit.rlim_cur = std::min(limit.rlim_max, 2 * limit.rlim_cur);
    setrlimit(RLIMIT_NOFILE, &limit);
    return Descriptor(open());
}

Descriptor open_socket(const Place& place, int type) noexcept {
    return open_within_limit(
        [&] { return ::socket(place.get()->sa_family, type | socket_flags, 0); });
}

void set_option(const Descriptor& socket, int level, int option, int value) noexcept {
    setsockopt(socket.get(), level, option, &value, sizeof value);
}

}  // namespace

Place::Place(const Network& host, std::uint16_t port) noexcept {
    if (host.size == sizeof(in_addr)) {
        store(&storage_, sockaddr_in{AF_INET, htons(port), load<in_addr>(host.address.data()), {}});
    } else {
        storage_ = {AF_INET6, htons(port), 0, load<in6_addr>(host.address.data()), 0};
    }
}

Bound::Bound(const Network& host, int type) : socket(open_socket({host, 0}, type)) {
    const auto refuse = [](std::string_view where) {
        const Failure failure = failure_of(errno);
        fail(failure.status, "cannot listen", where, ": ", failure.text);
    };
    if (!socket) refuse("");

    const auto [first, end, setting] = users_ports(host);
    // So that a narrow range isn't used up by the last job's closed connections.
    if (type == SOCK_STREAM && first != 0) set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
    for (std::uint64_t next = first;;) {
        const Place place(host, static_cast<std::uint16_t>(next));
        if (bind(socket.get(), place.get(), Place::size) == 0) {
            if (type != SOCK_STREAM || listen(socket.get(), SOMAXCONN) == 0) break;
            socket = open_socket(place, type);  // another process listened there first
            set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
        }
        if (first == 0) refuse("");
        if (++next >= end) refuse(concat(" within the ports from ", setting));
    }
    if (type == SOCK_STREAM) {
        set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);  // which its connections inherit
        // A caller who says nothing stays in the kernel, and costs no descriptor.
        set_option(socket, IPPROTO_TCP, TCP_DEFER_ACCEPT, 60);
    }
    sockaddr_in6 name{};  // both families have the port in the same place
    socklen_t size = sizeof name;
    getsockname(socket.get(), reinterpret_cast<sockaddr*>(&name), &size);
    port = ntohs(name.sin6_port);
}

Descriptor open_poller() noexcept {
    return open_within_limit([] { return epoll_create1(EPOLL_CLOEXEC); });
}

Descriptor dial(const Place& place) noexcept {
    Descriptor socket = open_socket(place, SOCK_STREAM);
    if (!socket) return socket;
    set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
    if (connect(socket.get(), place.get(), Place::size) == 0 || errno == EINPROGRESS) return socket;
    return {};
}

Descriptor accept_caller(const Descriptor& listener) noexcept {
    return open_within_limit(
        [&] { return accept4(listener.get(), nullptr, nullptr, socket_flags); });
}

bool kernel_answers(int socket, std::chrono::seconds silence) noexcept {
    tcp_info state{};
    socklen_t size = sizeof state;
    if (getsockopt(socket, IPPROTO_TCP, TCP_INFO, &state, &size) != 0) return false;
    // Once the peer's buffers are full, the kernel asks ever more seldom.
    const bool is_ignored = state.tcpi_retransmits != 0 || state.tcpi_probes > 1;
    return state.tcpi_state == TCP_ESTABLISHED &&
           !(is_ignored && std::chrono::milliseconds(state.tcpi_last_ack_recv) >= silence / 2);
}

Failure failure_of(int error_number) noexcept {
    switch (error_number) {
        case 0: return {Status::peer_failed, 0, "the peer closed the connection"};
        case EMFILE:
            return {Status::no_memory, EMFILE,
                    "this rank has too many open files; raise the hard limit (ulimit -Hn)"};
        case ECONNREFUSED:
        case ECONNRESET:
        case EPIPE:
        case ETIMEDOUT: return {Status::peer_failed, error_number, errno_words(error_number)};
        case EHOSTUNREACH:
        case ENETUNREACH: return {Status::unreachable, error_number, errno_words(error_number)};
        default: return {Status::transport_failed, error_number, errno_words(error_number)};
    }
}

}  // namespace farside::btl::tcp
