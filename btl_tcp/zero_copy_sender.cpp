#include "btl_tcp/zero_copy_sender.hpp"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

namespace farside::btl::tcp {
namespace {

constexpr int pipe_size = 256 << 10;
/// All of a user's pipes share one allowance. Asking for this much first leaves the program some.
constexpr int allowance_needed = 1 << 20;

/// splice() has no MSG_NOSIGNAL. Needs a SignalBlock.
void forget_broken_pipe() noexcept {
    sigset_t broken_pipe;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    const timespec at_once{};
    sigtimedwait(&broken_pipe, nullptr, &at_once);
}

}  // namespace

std::optional<std::size_t> ZeroCopySender::lend(int socket, ByteView bytes,
                                                bool more_follow) noexcept {
    if (!inlet_ && !open()) return std::nullopt;
    const SignalBlock block;
    std::size_t sent = 0;
    while (sent != bytes.size()) {
        const iovec rest{const_cast<std::byte*>(bytes.data()) + sent, bytes.size() - sent};
        const ssize_t offered = vmsplice(inlet_.get(), &rest, 1, SPLICE_F_NONBLOCK);
        if (offered <= 0) return sent == 0 ? std::nullopt : std::optional(sent);

        const bool is_last = std::cmp_equal(offered, rest.iov_len) && !more_follow;
        const ssize_t taken =
            std::max<ssize_t>(splice(outlet_.get(), nullptr, socket, nullptr, offered,
                                     SPLICE_F_NONBLOCK | (is_last ? 0 : SPLICE_F_MORE)),
                              0);
        sent += taken;
        if (taken != offered) {
            const bool is_refused = taken == 0 && errno != EAGAIN;
            forget_broken_pipe();
            discard(offered - taken);
            return is_refused && sent == 0 ? std::nullopt : std::optional(sent);
        }
    }
    return sent;
}

bool ZeroCopySender::open() noexcept {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) return false;
    outlet_ = Descriptor(ends[0]);
    inlet_ = Descriptor(ends[1]);
    drain_ = Descriptor(::open("/dev/null", O_WRONLY | O_CLOEXEC));
    const bool is_usable = drain_ && fcntl(inlet_.get(), F_SETPIPE_SZ, allowance_needed) > 0 &&
                           fcntl(inlet_.get(), F_SETPIPE_SZ, pipe_size) > 0;
    if (!is_usable) *this = {};
    return is_usable;
}

void ZeroCopySender::discard(std::size_t size) noexcept {
    const ssize_t count = splice(outlet_.get(), nullptr, drain_.get(), nullptr, size, 0);
    if (std::cmp_not_equal(count, size)) *this = {};
}

}  // namespace farside::btl::tcp
