#include "btl_ofi/peer.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <string_view>

namespace farside::btl::ofi {
namespace {

constexpr Clock::duration check_interval = std::chrono::milliseconds(200);
/// A probe that the peer's provider has closed, or that has timed out, is repeated this seldom.
constexpr Clock::duration longest_check_interval = std::chrono::seconds(5);

}  // namespace

oob::SocketAddress socket_address_in(ByteView name) noexcept {
    sockaddr_storage address{};
    std::memcpy(&address, name.data(), std::min(name.size(), sizeof address));
    return oob::SocketAddress::of(&address).value_or(oob::SocketAddress{});
}

PeerMonitor::PeerMonitor(const Address& peer, Provider::Kind kind)
    : kind_(kind), process_(peer.identity.process), name_(peer.name) {}

int PeerMonitor::check(Clock::time_point now) noexcept {
    if (!since_) {
        since_ = now;
        next_check_ = now + check_interval;
    }
    if (now < next_check_) return 0;
    next_check_ = now + std::clamp(waited(now) / 8, check_interval, longest_check_interval);
    switch (kind_) {
        case Provider::Kind::sockets: return probe_listener();
        case Provider::Kind::shared_memory: return look_for_process();
        default: return 0;
    }
}

void PeerMonitor::reset() noexcept {
    since_.reset();
    probe_.reset();
}

oob::SocketAddress PeerMonitor::listener() const noexcept { return socket_address_in(name_); }

/// The probe stays open, since each new one would leave an entry in a stopped peer's listening
/// queue.
int PeerMonitor::probe_listener() noexcept {
    if (!probe_) probe_.emplace(listener());
    if (probe_->check() != oob::Probe::State::ended) return 0;
    const int error = probe_->error();
    probe_.reset();
    return error == ECONNREFUSED || error == EHOSTUNREACH || error == ENETUNREACH ? error : 0;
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
