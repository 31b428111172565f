#include "btl_sm/streaming_copy.hpp"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <chrono>
#include <cstring>

#include "opal/backoff.hpp"

namespace farside::btl::sm {
namespace {

/// For less, the way through memory is the longer one.
constexpr std::size_t least_streamed = 2048;
constexpr unsigned samples_per_trial = 6;
constexpr unsigned messages_between_trials = 512;
/// The reader of a streamed message pays too, which the sender's clock doesn't show.
constexpr float handicap = 1.5F;

void stream(std::byte* to, ByteView from) noexcept {
#ifdef __SSE2__
    for (std::size_t at = 0; at < round_up(from.size(), cache_line); at += sizeof(__m128i)) {
        _mm_stream_si128(reinterpret_cast<__m128i*>(to + at),
                         _mm_loadu_si128(reinterpret_cast<const __m128i*>(from.data() + at)));
    }
    _mm_sfence();
#else
    std::memcpy(to, from.data(), from.size());
#endif
}

void copy(bool streams, std::byte* to, ByteView from) noexcept {
    streams ? stream(to, from) : void(std::memcpy(to, from.data(), from.size()));
}

}  // namespace

void StreamingCopy::write(std::byte* to, ByteView message) noexcept {
    using Clock = std::chrono::steady_clock;
    if (message.size() < least_streamed) {
        if (until_trial_ == 0 && samples_ == 0) until_trial_ = samples_per_trial;
        return copy(false, to, message);
    }
    if (until_trial_ != 0) return copy(streams_, to, message);

    const unsigned way = samples_ % 2;
    const Clock::time_point start = Clock::now();
    copy(way != 0, to, message);
    memory_fence(std::memory_order_seq_cst);
    const float cost = std::chrono::duration<float, std::nano>(Clock::now() - start).count() /
                       static_cast<float>(message.size());
    if (samples_ < 2 || cost < cost_[way]) cost_[way] = cost;
    if (++samples_ < samples_per_trial) return;
    streams_ = cost_[1] * handicap < cost_[0];
    samples_ = 0;
    until_trial_ = messages_between_trials;
}

}  // namespace farside::btl::sm
