#include "mca/port/userfault.hpp"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "opal/error.hpp"
#include "opal/progress.hpp"
#include "opal/system.hpp"

namespace farside::btl {
namespace {

// From the kernel's interface, for builds on older headers.
constexpr int user_mode_only = 1;
constexpr std::uint64_t write_protect_mode = 2;
/// Not used, but younger than the count of events under way that coverage() needs: kernels before
/// 5.15 have one flag for all of them.
constexpr std::uint64_t exact_address_feature = 1U << 11U;
struct ContinueRequest {
    uffdio_range range;
    std::uint64_t mode;
    std::int64_t mapped;
};
constexpr unsigned long continue_request = _IOWR(UFFDIO, 0x07, ContinueRequest);

/// A program that has closed a standard stream may still write to it, or expect to open it anew.
int above_standard_streams(int descriptor) noexcept {
    if (descriptor < 0 || descriptor > STDERR_FILENO) return descriptor;
    const int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(descriptor);
    return moved;
}

}  // namespace

Userfault::Userfault() {
    try {
        start();
    } catch (...) {
        close_descriptors();
        throw;
    }
}

void Userfault::start() {
    descriptor_ = above_standard_streams(
        static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | user_mode_only)));
    if (descriptor_ < 0) fail(Status::unsupported, "userfaultfd: ", errno_text(errno));
    uffdio_api api{
        .api = UFFD_API,
        .features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP,
        .ioctls = 0};
    if (ioctl(descriptor_, UFFDIO_API, &api) != 0 || (api.features & exact_address_feature) == 0) {
        fail(Status::unsupported, "this kernel's userfaultfd is too old");
    }
    stop_ = above_standard_streams(eventfd(0, EFD_CLOEXEC));
    if (stop_ < 0) fail(Status::no_memory, "eventfd: ", errno_text(errno));
    const SignalBlock block;
    thread_ = std::make_unique<std::thread>([this] { read_events(); });
}

Userfault::~Userfault() {
    if (thread_) {
        eventfd_write(stop_, 1);
        thread_->join();
    }
    close_descriptors();
}

void Userfault::close_descriptors() noexcept {
    for (const int descriptor : {descriptor_.exchange(-1), std::exchange(stop_, -1)}) {
        if (descriptor >= 0) close(descriptor);
    }
}

void Userfault::disown() noexcept {
    std::ignore = thread_.release();
    close_descriptors();
}

// No page is ever write-protected, so this mode raises no fault.
bool Userfault::add(AddressRange pages) const noexcept {
    uffdio_register request{
        .range = {pages.start, pages.size()}, .mode = write_protect_mode, .ioctls = 0};
    return ioctl(descriptor_, UFFDIO_REGISTER, &request) == 0;
}

// Many kernels would unregister another's range too. Only registering tells whose it is.
void Userfault::remove(AddressRange pages) const noexcept {
    uffdio_range range{pages.start, pages.size()};
    if (coverage(pages) != Coverage::uncovered && add(pages))
        ioctl(descriptor_, UFFDIO_UNREGISTER, &range);
}

// The request is one that private memory doesn't support. Before the kernel says so, it refuses
// while an event is under way, and then unless one registered mapping holds the range.
Userfault::Coverage Userfault::coverage(AddressRange pages) const noexcept {
    ContinueRequest request{{pages.start, pages.size()}, 0, 0};
    const int error = ioctl(descriptor_, continue_request, &request) == 0 ? 0 : errno;
    if (error == EAGAIN) return Coverage::changing;
    if (error != EINVAL) return Coverage::uncovered;
    // Reading an event lets its cause go on, perhaps on this core, before it is in the log.
    for (int tries = 0; is_reading_.load(); ++tries) {
        if (tries == 3) return Coverage::changing;
        sched_yield();
    }
    return Coverage::covered;
}

Userfault::Event Userfault::event(std::uint64_t number) const noexcept {
    const Record& record = log_[number % log_size];
    const Event found{{record.start.load(), record.end.load()}, record.is_discard.load()};
    return logged() - number < log_size ? found : Event{{0, UINTPTR_MAX}, true};
}

void Userfault::log(std::uintptr_t start, std::uintptr_t end, bool is_discard) noexcept {
    Record& record = log_[logged() % log_size];
    record.start = start;
    record.end = end;
    record.is_discard = is_discard;
    ++logged_;
}

void Userfault::read_events() noexcept {
    pthread_setname_np(pthread_self(), "farside-memory");
    ask_for_short_slices();
    std::array<pollfd, 2> watched{{{stop_, POLLIN, 0}, {descriptor_, POLLIN, 0}}};
    while (watched[0].revents == 0 && (watched[1].revents & POLLNVAL) == 0) {
        if (poll(watched.data(), watched.size(), -1) <= 0) continue;
        is_reading_ = true;
        uffd_msg message{};
        if (read(watched[1].fd, &message, sizeof message) == sizeof message) {
            if (message.event == UFFD_EVENT_REMAP) {
                const auto& moved = message.arg.remap;
                log(moved.from, moved.from + moved.len, false);
                log(moved.to, moved.to + moved.len, false);
            } else {
                log(message.arg.remove.start, message.arg.remove.end,
                    message.event == UFFD_EVENT_REMOVE);
            }
        }
        is_reading_ = false;
    }
    // Here, because a thread that ends discards its stack, and nobody would read that event.
    const int descriptor = descriptor_.exchange(-1);
    if ((watched[1].revents & POLLNVAL) == 0) close(descriptor);
}

}  // namespace farside::btl
