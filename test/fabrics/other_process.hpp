#pragma once

// A peer in a process of its own, which a test can stop and kill.

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "test/btl/station.hpp"

namespace farside::btl::test {

/// The job is as large as any, since a transport must start in such a job too.
inline Ref<Device> first_device(const std::string& component) {
    return load_component(component).discover({.single_node = true, .ranks = 128000}).at(0);
}

/// Opens a context and a region of 4096 zeros, and answers each message that holds an address.
/// It runs in a new image of this program, since an RDMA device can't be used across a fork.
class OtherProcess {
public:
    /// The new process gets this one's value of `parameter`, if one is named.
    explicit OtherProcess(const std::string& component, const std::string& parameter = "") {
        std::array<int, 2> ends{};
        EXPECT_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()), 0);
        socket_ = Descriptor(ends[0]);
        Descriptor theirs(ends[1]);
        const std::string value = parameter.empty() ? "" : mca::user_setting(parameter).value();
        const std::string descriptor = std::to_string(theirs.get());
        id_ = fork();
        if (id_ == 0) {
            execl("/proc/self/exe", "other-process", "--serve", descriptor.c_str(),
                  component.c_str(), parameter.c_str(), value.c_str(), nullptr);
            _exit(127);
        }
        theirs = {};
        for (Bytes* part : {&address, &key}) {
            part->resize(1024);
            part->resize(read(socket_.get(), part->data(), part->size()));
        }
    }
    OtherProcess(const OtherProcess&) = delete;
    OtherProcess& operator=(const OtherProcess&) = delete;

    ~OtherProcess() {
        end();
        // What libfabric's shm leaves behind a killed process.
        const std::string text(reinterpret_cast<const char*>(address.data()), address.size());
        if (const std::size_t name = text.find("fi_shm://"); name != std::string::npos)
            shm_unlink(text.c_str() + text.find("//", name) + 1);
    }

    /// For main() to call first. In the new process it never returns.
    static void serve_if_asked(int argc, char** argv) noexcept {
        if (argc != 6 || std::string_view(argv[1]) != "--serve") return;
        if (*argv[4] != '\0') mca::set_parameter(argv[4], argv[5]);
        serve(std::stoi(argv[2]), argv[3]);
    }

    /// It stops itself, between polls, so that it never holds a lock in shared memory.
    void stop() {
        if (std::exchange(stopped_, true)) return;
        EXPECT_EQ(send(socket_.get(), "s", 1, MSG_NOSIGNAL), 1);
        waitpid(id_, nullptr, WUNTRACED);
    }

    void resume() {
        if (id_ > 0) kill(id_, SIGCONT);
        stopped_ = false;
    }

    [[nodiscard]] bool has_ended() const { return id_ <= 0; }

    void end() {
        if (id_ <= 0) return;
        stop();
        kill(id_, SIGKILL);
        waitpid(std::exchange(id_, 0), nullptr, 0);
    }

    Bytes address;
    Bytes key;

private:
    [[noreturn]] static void serve(int parent, const char* component) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        Station station(*first_device(component), 99);
        const Ref<Region> region = station->allocate_region(4096);
        std::memset(region->start, 0, 4096);
        for (const Bytes& part : {station->address(), region->key}) {
            if (write(parent, part.data(), part.size()) < 0) _exit(1);
        }
        for (;;) {
            if (station->progress() == 0 && station->prepare_to_sleep() != Sleep::not_now)
                usleep(500);
            while (!station.inbox.empty()) {
                const Bytes& sender = station.inbox.front().payload;
                if (station->reaches(sender) &&
                    station.send(station->connect(sender), {}) == Posted::try_again)
                    break;
                station.inbox.pop_front();
            }
            char request = 0;
            if (recv(parent, &request, 1, MSG_DONTWAIT) == 1) raise(SIGSTOP);
        }
    }

    Descriptor socket_;
    pid_t id_;
    bool stopped_ = false;
};

}  // namespace farside::btl::test
