#pragma once

#include <array>
#include <cstddef>

#include "opal/bytes.hpp"

namespace farside::btl::sm {

/// Moves long messages into shared memory in the quicker of two ways. A plain store must first take
/// its line from the cache of whoever read the last message there. Between distant cores that is
/// several times slower than a streaming store, which bypasses the caches; between close ones it is
/// quicker. Threads move, so now and then a few messages are timed each way.
class StreamingCopy {
public:
    /// Whether the next message should be written in private memory, for write().
    [[nodiscard]] bool wants_next() noexcept {
        if (until_trial_ != 0) --until_trial_;
        return streams_ || until_trial_ == 0;
    }
    /// `to` is aligned to a cache line. Both sides have room to the end of their last line.
    void write(std::byte* to, ByteView message) noexcept;

private:
    bool streams_ = false;
    unsigned until_trial_ = 32;
    unsigned samples_ = 0;
    std::array<float, 2> cost_{};  ///< the least nanoseconds a byte in this trial: plain, streaming
};

}  // namespace farside::btl::sm
