#pragma once

// A process has one arena and can't take back a restriction, so every case runs in children.

#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <functional>
#include <vector>

#include "mca/btl.hpp"
#include "opal/system.hpp"

namespace farside::btl::sm::test {

inline constexpr std::size_t kib = 1024;
inline constexpr std::size_t mib = 1024 * kib;

/// One end of a connection between two processes of a test.
class Line {
public:
    explicit Line(int socket) : socket_(socket) {}

    void send(ByteView bytes) const {
        if (write(socket_.get(), bytes.data(), bytes.size()) <= 0) throw std::runtime_error("send");
    }
    [[nodiscard]] Bytes receive() const {
        Bytes bytes(kib);
        const ssize_t size = read(socket_.get(), bytes.data(), bytes.size());
        if (size <= 0) throw std::runtime_error("the other process has ended");
        bytes.resize(size);
        return bytes;
    }
    template <class T>
    [[nodiscard]] T receive() const {
        return load<T>(receive().data());
    }

    void signal() const { send(bytes_of('!')); }
    void wait() const { (void)receive(); }
    [[nodiscard]] bool is_signalled() const {
        char byte = 0;
        return recv(socket_.get(), &byte, 1, MSG_DONTWAIT) >= 0;
    }

private:
    Descriptor socket_;
};

/// Runs `body` in a new process. Its failures become the parent's.
class Child {
public:
    explicit Child(const std::function<void(const Line&)>& body) : Child(body, socket_pair()) {}
    Child(const Child&) = delete;
    Child& operator=(const Child&) = delete;
    ~Child() { join(); }

    void join() {
        if (process_ != 0) {
            EXPECT_EQ(reap(), 0) << "wait status of a child";
        }
    }
    void kill() {
        ::kill(process_, SIGKILL);
        reap();
    }

    Line line;

private:
    static std::array<int, 2> socket_pair() {
        std::array<int, 2> ends{};
        if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) != 0) std::abort();
        (void)std::fflush(nullptr);
        return ends;
    }

    Child(const std::function<void(const Line&)>& body, std::array<int, 2> ends)
        : line(ends[0]), process_(fork()) {
        const Line theirs(ends[1]);
        if (process_ != 0) return;
        line = Line(-1);
        alarm(120);
        EXPECT_NO_THROW(body(theirs));
        std::exit(testing::Test::HasFailure() ? 1 : 0);
    }

    int reap() {
        int status = -1;
        waitpid(std::exchange(process_, 0), &status, 0);
        return status;
    }

    pid_t process_;
};

inline void in_child(const std::function<void()>& body) {
    const Child child([&](const Line& /*parent*/) { body(); });
}

/// Two fresh processes with a line between them. The second is the parent of the first.
inline void in_pair(const std::function<void(const Line&)>& first,
                    const std::function<void(Child&)>& second) {
    in_child([&] {
        Child child(first);
        second(child);
    });
}

/// From now on these system calls fail with EPERM in this thread, as they would in a sandbox.
inline void forbid(const std::vector<std::uint32_t>& calls) {
    std::vector<sock_filter> filter{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
    for (const std::uint32_t call : calls) {
        filter.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1));
        filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM));
    }
    filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
    const sock_fprog program{static_cast<unsigned short>(filter.size()), filter.data()};
    ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
}

/// Root may look into any process, which would hide what an ordinary user meets.
inline void give_up_capabilities() {
    struct {
        std::uint32_t version = 0x20080522;
        int process = 0;
    } header;
    std::array<std::uint32_t, 6> none{};
    ASSERT_EQ(syscall(SYS_capset, &header, none.data()), 0);
}

inline SharedMemory& arena() { return *load_component("sm").shared_memory(); }

/// The text of the Error that `call` throws.
inline std::string error_of(Status expected, const std::function<void()>& call) {
    try {
        call();
    } catch (const Error& error) {
        EXPECT_EQ(error.status(), expected) << error.what();
        return error.what();
    }
    ADD_FAILURE() << "nothing was thrown";
    return {};
}

/// The bytes of storage that this process's arena takes, and the files that it has.
struct Footprint {
    std::size_t bytes = 0;
    std::size_t files = 0;
};

inline Footprint footprint() {
    struct stat folder {};
    struct stat anonymous {};
    stat("/dev/shm", &folder);
    fstat(Descriptor(memfd_create("sample", 0)).get(), &anonymous);
    Footprint total;
    for (int descriptor = 3; descriptor < 256; ++descriptor) {
        struct stat file {};
        if (fstat(descriptor, &file) != 0 ||
            (file.st_dev != folder.st_dev && file.st_dev != anonymous.st_dev))
            continue;
        EXPECT_EQ(file.st_nlink, 0U) << "the file has a name";
        EXPECT_EQ(file.st_mode & 077U, 0U) << "the file is open to others";
        total.bytes += file.st_blocks * 512;
        ++total.files;
    }
    return total;
}

}  // namespace farside::btl::sm::test
