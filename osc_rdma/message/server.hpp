#pragma once

#include <optional>

#include "osc_rdma/direct/direct.hpp"
#include "osc_rdma/message/channel.hpp"
#include "osc_rdma/message/decoder.hpp"

namespace farside::osc {

/// Carries out one origin's requests on this rank's part of a window, and replies to them.
class Server {
public:
    Server(Channel& channel, OwnMemory& memory) noexcept : channel_(channel), memory_(memory) {}

    /// Returns false, having done nothing else, while the message waits for the window's lock.
    [[nodiscard]] bool serve(const wire::Header& header, ByteView body);

    [[nodiscard]] bool holds_lock() const noexcept { return held_.has_value(); }

private:
    bool acquire_lock(std::uint8_t flags);
    ByteView execute_strided(ByteView body, AccumulateGuard& guard);
    void execute_staged(const wire::Header& header, ByteView body);
    void execute(const wire::Decoded& record, AccumulateGuard& guard);
    void fetch(const wire::Decoded& record, AccumulateGuard& guard);
    void fetch_to(std::byte* old, const wire::Decoded& record, AccumulateGuard& guard);
    void fetch_in_pieces(wire::Decoded record, AccumulateGuard& guard);
    void reply_in_pieces(ByteView data, std::size_t unit, AccumulateGuard& guard);
    void refuse(wire::Decoded record, AccumulateGuard& guard);
    void notify(std::int64_t index) noexcept;
    void synchronise(const wire::Header& header);

    /// Room for `size` bytes of reply, which must fit one message.
    std::byte* reserve_reply(std::size_t size, AccumulateGuard& guard);
    void send_reply(std::uint8_t flags);

    Channel& channel_;
    OwnMemory& memory_;
    OutgoingMessage reply_;
    std::optional<WindowLock::Claim> claim_;
    std::optional<WindowLock::Grant> held_;
    bool held_up_ = false;            ///< by the lock, since the last confirmation
    bool has_given_reason_ = false;   ///< for a refusal, likewise
    std::uint8_t reasons_left_ = 16;  ///< a search for a source line is slow
    bool refusing_ = false;           ///< the current operation is out of range
    Status error_ = Status::ok;       ///< for the next confirmation
};

}  // namespace farside::osc
