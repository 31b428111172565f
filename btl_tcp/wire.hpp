#pragma once

// What travels on a connection: a Hello each way, and then frames, each padded to 8 bytes.

#include <cstddef>
#include <cstdint>

namespace farside::btl::tcp {

struct Hello {
    std::uint64_t receivers_secret;
    std::uint64_t senders_secret;
    std::uint64_t senders_name;
};

enum class Kind : std::uint8_t {
    message,  ///< `length` bytes of payload follow
    put,      ///< a RemoteRange follows, and then `length` bytes
    get,      ///< a RemoteRange follows
    data,     ///< the `length` bytes that the oldest unanswered get asked for
    done,     ///< the oldest `length` puts are in memory
};

struct Header {
    Kind kind = Kind::message;
    std::uint8_t tag = 0;
    std::uint16_t unused = 0;
    std::uint32_t length = 0;
};

struct RemoteRange {
    std::uint64_t key = 0;
    std::uint64_t offset = 0;
};

inline constexpr std::size_t alignment = 8;
/// Holds 64 KiB of data behind its user's own headers.
inline constexpr std::size_t max_message = (64U << 10U) + 128;
inline constexpr std::size_t max_transfer = 1U << 30U;
/// Puts and gets that one side may have unanswered, which bounds what the other must keep.
inline constexpr std::size_t max_unanswered = 256;

constexpr std::size_t padding_for(std::size_t size) noexcept { return -size % alignment; }

}  // namespace farside::btl::tcp
