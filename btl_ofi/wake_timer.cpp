#include "btl_ofi/wake_timer.hpp"

#include <sys/epoll.h>
#include <sys/timerfd.h>

#include <cerrno>

#include "opal/error.hpp"

namespace farside::btl::ofi {

WakeTimer::WakeTimer(int providers)
    : timer_(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)),
      either_(epoll_create1(EPOLL_CLOEXEC)) {
    const auto watch = [&](int descriptor) {
        epoll_event event{EPOLLIN, {}};
        return epoll_ctl(either_.get(), EPOLL_CTL_ADD, descriptor, &event) == 0;
    };
    if (!timer_ || !either_ || !watch(timer_.get()) || (providers >= 0 && !watch(providers)))
        fail(Status::transport_failed, "can't make a descriptor to wait on: ", errno_text(errno));
}

void WakeTimer::set(std::chrono::milliseconds delay) noexcept {
    const itimerspec once{{}, {delay.count() / 1000, delay.count() % 1000 * 1'000'000}};
    timerfd_settime(timer_.get(), 0, &once, nullptr);
}

}  // namespace farside::btl::ofi
