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

int verdict_of(int error) {
    return error == ECONNREFUSED || error == EHOSTUNREACH || error == ENETUNREACH ? error : 0;
}

}  // namespace

Vigil::Vigil(const Address& peer, Provider::Medium medium)
    : medium_(medium), process_(peer.identity.process), name_(peer.name) {}

int Vigil::keep(Clock::time_point now) noexcept {
    if (!since_) {
        since_ = now;
        next_check_ = now + shortest_pause;
    }
    if (knocking_) return hear_answer();
    if (now < next_check_) return 0;
    next_check_ = now + std::clamp(waited(now) / 2, shortest_pause, longest_pause);
    switch (medium_) {
        case Provider::Medium::sockets: return knock();
        case Provider::Medium::shared_memory: return look_for_process();
        default: return 0;
    }
}

void Vigil::reset() noexcept {
    since_.reset();
    knocking_ = {};
}

/// Connects to the peer's port. Its kernel accepts for as long as its context lives.
int Vigil::knock() noexcept {
    sockaddr_storage address{};
    const std::size_t size = std::min(name_.size(), sizeof address);
    std::memcpy(&address, name_.data(), size);
    Descriptor caller(socket(address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (!caller) return 0;
    // Hang up with a reset: the provider may mistake an orderly end for a request still to come.
    const linger at_once{.l_onoff = 1, .l_linger = 0};
    setsockopt(caller.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    if (connect(caller.get(), reinterpret_cast<const sockaddr*>(&address), size) == 0) return 0;
    if (errno != EINPROGRESS) return verdict_of(errno);
    knocking_ = std::move(caller);
    return hear_answer();
}

int Vigil::hear_answer() noexcept {
    pollfd answer{.fd = knocking_.get(), .events = POLLOUT, .revents = 0};
    if (poll(&answer, 1, 0) <= 0) return 0;
    int error = 0;
    socklen_t size = sizeof error;
    getsockopt(knocking_.get(), SOL_SOCKET, SO_ERROR, &error, &size);
    knocking_ = {};
    return verdict_of(error);
}

/// A closed endpoint takes its file away; a killed process leaves it behind.
int Vigil::look_for_process() const noexcept {
    if (kill(process_, 0) != 0 && errno == ESRCH) return FI_ECONNRESET;
    const std::string_view name(reinterpret_cast<const char*>(name_.data()), name_.size());
    const std::size_t scheme = name.find("://");
    if (scheme == std::string_view::npos || !name.ends_with('\0')) return 0;
    const Descriptor file(shm_open(name.data() + scheme + 3, O_RDONLY, 0));
    return !file && errno == ENOENT ? FI_ECONNRESET : 0;
}

}  // namespace farside::btl::ofi
