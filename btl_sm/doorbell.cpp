#include "btl_sm/doorbell.hpp"

#include <array>
#include <cerrno>

#include "btl_sm/socket_name.hpp"
#include "opal/error.hpp"

namespace farside::btl::sm {
namespace {

Descriptor datagram_socket() noexcept {
    return Descriptor(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

/// Returns 0 or an `errno` value.
int knock(const Descriptor& from, const SocketName& to) noexcept {
    const char byte = 0;
    return sendto(from.get(), &byte, 1, MSG_NOSIGNAL, to.get(), to.size()) < 0 ? errno : 0;
}

}  // namespace

Doorbell::Doorbell() : id_(random_word()), socket_(datagram_socket()) {
    const SocketName name(id_);
    if (!socket_ || bind(socket_.get(), name.get(), name.size()) != 0) {
        fail(Status::transport_failed,
             "cannot open a unix socket for wake-ups: ", errno_text(errno),
             ".\nCheck the limit on open files (ulimit -n).");
    }
}

bool Doorbell::ring(std::uint64_t id) const noexcept {
    const SocketName name(id);
    int error = knock(socket_, name);
    // Either that doorbell is ringing already, or unread rings of others fill our send buffer.
    if (error == EAGAIN) error = knock(datagram_socket(), name);
    return error != ECONNREFUSED;
}

void Doorbell::silence() const noexcept {
    std::array<mmsghdr, 16> rings{};
    recvmmsg(socket_.get(), rings.data(), rings.size(), 0, nullptr);
}

bool Doorbell::exists(std::uint64_t id) noexcept {
    const SocketName name(id);
    const Descriptor probe = datagram_socket();
    return connect(probe.get(), name.get(), name.size()) == 0 || errno != ECONNREFUSED;
}

}  // namespace farside::btl::sm
