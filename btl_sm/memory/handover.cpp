#include "btl_sm/memory/handover.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "btl_sm/memory/segment.hpp"
#include "btl_sm/socket_name.hpp"
#include "opal/bytes.hpp"
#include "opal/error.hpp"
#include "opal/log.hpp"

namespace farside::btl::sm {
namespace {

/// One byte, with room for the descriptors of a whole arena.
struct DescriptorMessage : NonMovable {
    DescriptorMessage() {
        header.msg_iov = &body;
        header.msg_iovlen = 1;
        header.msg_control = control.data();
        header.msg_controllen = control.size();
    }
    ~DescriptorMessage() = default;

    char byte = 0;
    iovec body{&byte, 1};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(max_segments * sizeof(int))> control{};
    msghdr header{};
};

bool is_same_user(const Descriptor& connection) {
    ucred peer{};
    socklen_t size = sizeof peer;
    return getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
           peer.uid == geteuid();
}

void send_descriptors(const Descriptor& connection, const std::vector<int>& descriptors) {
    if (descriptors.empty()) return;
    const std::size_t size = descriptors.size() * sizeof(int);
    DescriptorMessage descriptor_message;
    cmsghdr* rights = CMSG_FIRSTHDR(&descriptor_message.header);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(size);
    std::memcpy(CMSG_DATA(rights), descriptors.data(), size);
    descriptor_message.header.msg_controllen = CMSG_SPACE(size);
    sendmsg(connection.get(), &descriptor_message.header, MSG_NOSIGNAL | MSG_DONTWAIT);
}

Descriptor open_through_proc(const SharedAddress& address) {
    const std::string path =
        concat("/proc/", owner_process(address.owner), "/fd/", owner_descriptor(address.owner));
    // In another PID namespace this is some stranger's descriptor, and opening a device or a pipe
    // has effects.
    struct stat status {};
    if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) ||
        status.st_uid != geteuid()) {
        return {};
    }
    Descriptor file(open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK));
    return is_segment(file, address.segment) ? std::move(file) : Descriptor();
}

[[noreturn]] void fail_to_obtain(const SharedAddress& address, int error) {
    const bool our_limit = error == EMFILE || error == ENFILE;
    fail(our_limit ? Status::no_memory : Status::unreachable,
         "cannot open the shared memory of process ", owner_process(address.owner), ": ",
         errno_text(error), ".\n",
         our_limit ? "Raise the limit on open files (ulimit -n)."
                   : "If it is still running, start all ranks of a node as one user and in one "
                     "network namespace.");
}

Descriptor ask_owner(const SharedAddress& address) {
    const Descriptor connection(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const SocketName name(arena_id(address.segment));
    if (!connection ||
        TEMP_FAILURE_RETRY(connect(connection.get(), name.get(), name.size())) != 0) {
        fail_to_obtain(address, errno);
    }
    if (!is_same_user(connection)) fail_to_obtain(address, EACCES);

    DescriptorMessage descriptor_message;
    if (TEMP_FAILURE_RETRY(
            recvmsg(connection.get(), &descriptor_message.header, MSG_CMSG_CLOEXEC)) < 0) {
        fail_to_obtain(address, errno);
    }
    Descriptor wanted;
    const cmsghdr* rights = CMSG_FIRSTHDR(&descriptor_message.header);
    if (rights && rights->cmsg_type == SCM_RIGHTS) {
        for (std::size_t at = 0; CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
            Descriptor file(load<int>(CMSG_DATA(rights) + at));
            if (is_segment(file, address.segment)) wanted = std::move(file);
        }
    }
    if (!wanted)
        fail_to_obtain(address, descriptor_message.header.msg_flags & MSG_CTRUNC ? EMFILE : ENOENT);
    return wanted;
}

}  // namespace

Descriptor obtain_segment(const SharedAddress& address) {
    Descriptor file = open_through_proc(address);
    return file ? std::move(file) : ask_owner(address);
}

bool has_ended(const SharedAddress& address) noexcept {
    const Descriptor probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    const SocketName name(arena_id(address.segment));
    // Neither sign alone will do: the id may be another namespace's, or a zombie's, and the owner
    // may have had no descriptor for a listener.
    return connect(probe.get(), name.get(), name.size()) != 0 && errno == ECONNREFUSED &&
           !open_through_proc(address);
}

void HandoverServer::start(std::uint64_t arena) {
    if (listener_) return;
    listener_ = Descriptor(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    const SocketName name(arena);
    int error = 0;
    if (!listener_ || bind(listener_.get(), name.get(), name.size()) != 0 ||
        listen(listener_.get(), SOMAXCONN) != 0) {
        error = errno;
    } else {
        const SignalBlock block;
        const auto run = [](void* server) -> void* {
            static_cast<const HandoverServer*>(server)->serve();
            return nullptr;
        };
        error = pthread_create(&thread_, nullptr, run, this);
    }
    if (error != 0) {
        disown();
        explain(Topic::btl, "sm: peers can get memory through /proc only: ", errno_text(error));
    }
}

void HandoverServer::stop() noexcept {
    if (!listener_) return;
    shutdown(listener_.get(), SHUT_RDWR);
    pthread_join(thread_, nullptr);
    disown();
}

void HandoverServer::serve() const noexcept {
    constexpr int pause_milliseconds = 10;
    pthread_setname_np(pthread_self(), "farside-sm");
    for (;;) {
        pollfd listener{listener_.get(), POLLIN, 0};
        poll(&listener, 1, -1);
        if (listener.revents & (POLLHUP | POLLNVAL)) return;
        const Descriptor connection(accept4(listener.fd, nullptr, nullptr, SOCK_CLOEXEC));
        if (!connection) {
            poll(nullptr, 0, pause_milliseconds);  // out of descriptors, for now
        } else if (is_same_user(connection)) {
            try {
                send_descriptors(connection, list_());
            } catch (const std::bad_alloc&) {
                continue;  // the peer finds the connection closed, and reports that
            }
        }
    }
}

}  // namespace farside::btl::sm
