#include "btl_verbs/bell.hpp"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include "opal/log.hpp"
#include "opal/progress.hpp"

namespace farside::btl::verbs {

Bell::Bell(const Device& device, ibv_pd& domain, PayloadSource& memory, std::uint64_t secret)
    : secret_(secret),
      completions_(device.adapter(), device.limits(), depth, 0),
      datagrams_(device, domain, memory, completions_, *this, depth) {}

Bell::~Bell() {
    if (!thread_.joinable()) return;
    eventfd_write(stop_.get(), 1);
    thread_.join();
}

int Bell::descriptor() noexcept {
    if (!std::exchange(was_asked_, true)) {
        rung_ = Descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
        stop_ = Descriptor(eventfd(0, EFD_CLOEXEC));
        const SignalBlock block;
        if (rung_ && stop_) attempt([&] { thread_ = std::thread([this] { relay(); }); });
    }
    return thread_.joinable() ? rung_.get() : -1;
}

void Bell::on_handshake(const Handshake& handshake) noexcept {
    if (handshake.secret == secret_) eventfd_write(rung_.get(), 1);
}

void Bell::relay() noexcept {
    pthread_setname_np(pthread_self(), "farside-bell");
    ask_for_short_slices();
    std::array<pollfd, 2> watched{
        {{stop_.get(), POLLIN, 0}, {completions_.descriptor(), POLLIN, 0}}};
    // An error on the channel means that the adapter has gone.
    while (watched[0].revents == 0 && (watched[1].revents & ~POLLIN) == 0) {
        completions_.dispatch();
        const Sleep sleep = completions_.arm();
        poll(watched.data(), watched.size(),
             sleep == Sleep::until_woken ? -1
             : sleep == Sleep::briefly   ? 1
                                         : 0);
    }
}

}  // namespace farside::btl::verbs
