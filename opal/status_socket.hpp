#pragma once

// Where farside-status finds a process: an abstract Unix socket, which leaves no file behind. The
// process reads nothing from it. It writes its text, ends that with a zero byte, and closes.

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <optional>

#include "opal/text.hpp"

namespace farside::status_socket {

class Address {
public:
    explicit Address(pid_t process) {
        address_.sun_family = AF_UNIX;
        size_ = offsetof(sockaddr_un, sun_path) + 1 +
                concat("farside-status-", process)
                    .copy(&address_.sun_path[1], sizeof address_.sun_path - 1);
    }

    [[nodiscard]] const sockaddr* get() const noexcept {
        return reinterpret_cast<const sockaddr*>(&address_);
    }
    [[nodiscard]] socklen_t size() const noexcept { return size_; }

private:
    sockaddr_un address_{};
    socklen_t size_;
};

/// The process at the other end, if it is this user's.
inline std::optional<pid_t> own_users_peer(int socket) noexcept {
    ucred peer{};
    socklen_t size = sizeof peer;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.uid != geteuid())
        return std::nullopt;
    return peer.pid;
}

}  // namespace farside::status_socket
