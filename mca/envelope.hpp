#pragma once

#include <cstdint>

#include "mca/btl.hpp"

namespace farside::btl {

/// What a network transport puts before each payload.
struct Envelope {
    std::uint64_t secret;  ///< the receiving context's, from its address
    std::uint64_t source;
    std::uint32_t length;
    std::uint32_t tag;
};

/// Passes an enveloped message, aligned to 8 bytes, to `receiver`. Drops it, and returns false, if
/// it is malformed or its sender doesn't know `secret`.
inline bool deliver(ByteView message, std::uint64_t secret, Receiver& receiver) noexcept {
    if (message.size() < sizeof(Envelope)) return false;
    const auto envelope = load<Envelope>(message.data());
    const ByteView rest = message.subspan(sizeof envelope);
    if (envelope.secret != secret || envelope.length > rest.size() || envelope.tag > UINT8_MAX) {
        return false;
    }
    receiver.on_message(envelope.source, static_cast<std::uint8_t>(envelope.tag),
                        rest.first(envelope.length));
    return true;
}

}  // namespace farside::btl
