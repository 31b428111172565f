#include "btl_ofi/peer.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <string_view>

namespace farside::btl::ofi {
namespace {

using namespace std::chrono_literals;

// Checks grow rarer as a wait goes on: each leaves an entry in a busy peer's listening queue.
constexpr Clock::duration shortest_pause = 200ms;
constexpr Clock::duration longest_pause = 30s;

int fatal_error(int error) {
    return error == ECONNREFUSED || error == EHOSTUNREACH || error == ENETUNREACH ? error : 0;
}

}  // namespace

PeerMonitor::PeerMonitor(const Address& peer, Provider::Kind kind)
    : kind_(kind), process_(peer.identity.process), name_(peer.name) {}

int PeerMonitor::check(Clock::time_point now) noexcept {
    if (!since_) {
        since_ = now;
        next_check_ = now + shortest_pause;
    }
    if (probe_) return check_probe();
    if (now < next_check_) return 0;
    next_check_ = now + std::clamp(waited(now) / 2, shortest_pause, longest_pause);
    switch (kind_) {
        case Provider::Kind::sockets: return start_probe();
        case Provider::Kind::shared_memory: return look_for_process();
        default: return 0;
    }
}

void PeerMonitor::reset() noexcept {
    since_.reset();
    probe_ = {};
}

/// Connects to the peer's port. Its kernel accepts for as long as its context lives.
int PeerMonitor::start_probe() noexcept {
    sockaddr_storage address{};
    const std::size_t size = std::min(name_.size(), sizeof address);
    std::memcpy(&address, name_.data(), size);
    Descriptor caller(socket(address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (!caller) return 0;
    // Hang up with a reset: the provider may mistake an orderly end for a request still to come.
    const linger at_once{.l_onoff = 1, .l_linger = 0};
    setsockopt(caller.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    if (connect(caller.get(), reinterpret_cast<const sockaddr*>(&address), size) == 0) return 0;
    if (errno != EINPROGRESS) return fatal_error(errno);
    probe_ = std::move(caller);
    return check_probe();
}

int PeerMonitor::check_probe() noexcept {
    pollfd answer{.fd = probe_.get(), .events = POLLOUT, .revents = 0};
    if (poll(&answer, 1, 0) <= 0) return 0;
    int error = 0;
    socklen_t size = sizeof error;
    getsockopt(probe_.get(), SOL_SOCKET, SO_ERROR, &error, &size);
    probe_ = {};
    return fatal_error(error);
}

/// A closed endpoint takes its file away; a killed process leaves it behind.
int PeerMonitor::look_for_process() const noexcept {
    if (kill(process_, 0) != 0 && errno == ESRCH) return FI_ECONNRESET;
    const std::string_view name(reinterpret_cast<const char*>(name_.data()), name_.size());
    const std::size_t scheme = name.find("://");
    if (scheme == std::string_view::npos || !name.ends_with('\0')) return 0;
    const Descriptor file(shm_open(name.data() + scheme + 3, O_RDONLY, 0));
    return !file && errno == ENOENT ? FI_ECONNRESET : 0;
}

}  // namespace farside::btl::ofi
