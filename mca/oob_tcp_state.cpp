// Reading the state of a library's TCP connections, which it doesn't show us.

#include <dirent.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <charconv>
#include <memory>
#include <string_view>

#include "mca/oob.hpp"

namespace farside::btl::oob {
namespace {

/// Whether `descriptor` goes to the listener `peer`, or came to the listener `own` from its host.
bool joins(int descriptor, const SocketAddress& own, const SocketAddress& peer) {
    sockaddr_storage near{};
    socklen_t size = sizeof near;
    if (getsockname(descriptor, reinterpret_cast<sockaddr*>(&near), &size) != 0) return false;
    const std::optional<SocketAddress> local = SocketAddress::of(&near);
    // Unlike getpeername(), this answers for a socket that is still connecting.
    sockaddr_storage far{};
    if (!local || getsockopt(descriptor, SOL_SOCKET, SO_PEERNAME, &far, &size) != 0) return false;
    const std::optional<SocketAddress> remote = SocketAddress::of(&far);
    return remote && remote->host == peer.host &&
           (remote->port == peer.port || local->port == own.port);
}

bool has_gone_unanswered(const tcp_info& state, std::chrono::milliseconds limit) {
    using std::chrono::microseconds;
    using std::chrono::milliseconds;
    // An idle connection's last acknowledgement is old too, so the retries must have lasted as
    // well. Their timeout doubles, up to two minutes, and so measures how long they have.
    const bool retransmitting =
        state.tcpi_retransmits > 0 &&
        2 * microseconds(state.tcpi_rto) >= std::min<milliseconds>(limit, std::chrono::minutes(2));
    const bool probing = state.tcpi_probes >= 2;  // a closed window, or keep-alives
    return (retransmitting || probing) &&
           (state.tcpi_state == TCP_SYN_SENT || milliseconds(state.tcpi_last_ack_recv) >= limit);
}

}  // namespace

bool tcp_link_is_cut(const SocketAddress& own, const SocketAddress& peer,
                     std::chrono::seconds silence) noexcept {
    const std::unique_ptr<DIR, int (*)(DIR*)> descriptors(opendir("/proc/self/fd"), closedir);
    if (!descriptors) return false;
    bool established = false;
    bool cannot_connect = false;
    // NOLINTNEXTLINE(concurrency-mt-unsafe): the stream is this call's own.
    while (const dirent* entry = readdir(descriptors.get())) {
        const std::string_view name = entry->d_name;
        int descriptor = -1;
        std::from_chars(name.data(), name.data() + name.size(), descriptor);
        tcp_info state{};
        socklen_t size = sizeof state;
        if (!joins(descriptor, own, peer) ||
            getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &state, &size) != 0) {
            continue;
        }
        const bool unanswered = has_gone_unanswered(state, std::chrono::milliseconds(silence) / 2);
        if (state.tcpi_state == TCP_ESTABLISHED) {
            if (unanswered) return true;
            established = true;
        } else if (state.tcpi_state == TCP_SYN_SENT && unanswered) {
            cannot_connect = true;
        }
    }
    // A stopped peer whose listening queue is full ignores new connections, but serves old ones.
    return cannot_connect && !established;
}

}  // namespace farside::btl::oob
