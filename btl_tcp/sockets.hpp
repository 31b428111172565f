#pragma once

// The system's sockets, in Farside's terms. None blocks, and none survives an exec.

#include <netinet/in.h>

#include "mca/btl.hpp"
#include "mca/interfaces.hpp"
#include "opal/system.hpp"

namespace farside::btl::tcp {

/// A host and a port, as the system takes them.
class Place {
public:
    Place() = default;
    Place(const Network& host, std::uint16_t port) noexcept;

    [[nodiscard]] const sockaddr* get() const noexcept {
        return reinterpret_cast<const sockaddr*>(&storage_);
    }
    static constexpr socklen_t size = sizeof(sockaddr_in6);

private:
    sockaddr_in6 storage_{};
};

/// A socket at a port of its own, within Open MPI's btl_tcp_port_min_v4 and its kin if they are
/// set.
struct Bound {
    /// `type` is SOCK_STREAM, which then listens, or SOCK_DGRAM. Throws, with the cure.
    Bound(const Network& host, int type);

    Descriptor socket;
    std::uint16_t port = 0;
};

// These leave errno set if they give none. At the soft limit on open files they raise it.
Descriptor open_poller() noexcept;
Descriptor dial(const Place& place) noexcept;
Descriptor accept_caller(const Descriptor& listener) noexcept;

Failure failure_of(int error_number) noexcept;

/// Whether the kernel at the far end acknowledges what is sent, as it does for a stopped process.
bool kernel_answers(int socket, std::chrono::seconds silence) noexcept;

}  // namespace farside::btl::tcp
