#include "btl_tcp/stream.hpp"

#include <sys/socket.h>

#include <cerrno>

#include "btl_tcp/sockets.hpp"

namespace farside::btl::tcp {

unsigned Stream::serve() noexcept {
    unsigned events = 0;
    receiving_ = true;
    try {
        events = receive();
    } catch (const std::exception&) {
        abort({Status::no_memory, ENOMEM, "there is no memory for what the peer sends"});
    }
    receiving_ = false;
    return is_blocked() && !failure_ ? events + transmit() : events;
}

void Stream::abort(const Failure& failure) noexcept {
    if (failure_) return;
    failure_ = failure;
    // Only a reset takes back lent pages that are still to be sent.
    constexpr sockaddr nowhere{AF_UNSPEC, {}};
    if (has_lent_) (void)connect(socket(), &nowhere, sizeof nowhere);
    shutdown(socket(), SHUT_RDWR);
    if (incoming_ && incoming_->opening) --incoming_->opening->users;
    incoming_.reset();
    for (std::size_t index = 0; index < output_.size(); ++index) {
        if (Opening* opening = std::exchange(output_[index].opening, nullptr)) --opening->users;
    }
}

bool Stream::uses(const Opening& opening) noexcept {
    for (std::size_t index = 0; index < output_.size(); ++index) {
        if (output_[index].opening == &opening) return true;
    }
    return incoming_ && incoming_->opening == &opening;
}

void Stream::drop_all(const Failure* failure) noexcept {
    while (!output_.empty()) retire(output_.pop(), failure);
    shared_.unfinished -= puts_.size() + gets_.size();
    while (!puts_.empty() || !gets_.empty()) {
        Completion* const done = puts_.empty() ? gets_.pop().done : puts_.pop();
        if (failure) done->complete(*failure);
    }
    if (buffer_) shared_.buffers.put(*std::exchange(buffer_, nullptr));
}

}  // namespace farside::btl::tcp
