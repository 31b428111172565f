#pragma once

#include "osc_rdma/message/channel.hpp"

namespace farside::osc {

/// Bytes of any length between two ranks of a window, for those who explain it. They never wait
/// for its lock, or for credit.
class Notes {
public:
    explicit Notes(Channel& channel) noexcept : channel_(channel) {}

    void send(wire::Topic topic, ByteView bytes) {
        do {
            const ByteView piece = bytes.first(std::min(bytes.size(), channel_.body_size()));
            bytes = bytes.subspan(piece.size());
            channel_.tell({.subject = bytes.empty() ? wire::Subject::note : wire::Subject::part,
                           .round = static_cast<std::uint8_t>(topic)},
                          piece);
        } while (!bytes.empty());
        if (topic == wire::Topic::inspectors) ++unreceipted_;
    }
    [[nodiscard]] bool all_arrived() const noexcept { return unreceipted_ == 0; }

    void on_message(const wire::Header& header, ByteView body);

private:
    Channel& channel_;
    Bytes arriving_;
    std::size_t unreceipted_ = 0;
};

}  // namespace farside::osc
