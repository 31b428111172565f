#pragma once

#include <thread>

#include "btl_verbs/queue/datagram_queue.hpp"
#include "opal/system.hpp"

namespace farside::btl::verbs {

/// A datagram queue pair of its own, at which any datagram with the context's secret makes a
/// descriptor readable.
///
/// The completion channel can't be that descriptor: an event that is taken by a plain read() goes
/// unacknowledged, and destroying the queue would wait for it for ever. So a sleeping thread passes
/// events on to an eventfd. It shares nothing with the context.
class Bell final : HandshakeListener, NonMovable {
public:
    Bell(const Device& device, ibv_pd& domain, PayloadSource& memory, std::uint64_t secret);
    ~Bell();

    [[nodiscard]] std::uint32_t queue_number() const noexcept { return datagrams_.number(); }
    /// The first call starts the thread. -1 if that failed.
    [[nodiscard]] int descriptor() noexcept;

private:
    static constexpr std::size_t depth = 16;

    void on_handshake(const Handshake& handshake) noexcept override;
    void relay() noexcept;

    std::uint64_t secret_;
    CompletionQueue completions_;
    DatagramQueue datagrams_;
    bool was_asked_ = false;
    Descriptor rung_;
    Descriptor stop_;
    std::thread thread_;
};

}  // namespace farside::btl::verbs
