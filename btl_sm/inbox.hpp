#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "btl_sm/doorbell.hpp"
#include "btl_sm/shared_queue.hpp"
#include "mca/shared_memory.hpp"
#include "opal/bytes.hpp"

namespace farside::btl::sm {

/// What Context::address() holds.
struct Address {
    std::uint64_t node;
    std::uint64_t doorbell_domain;
    std::uint64_t doorbell;
    std::uint64_t secret;
    SharedAddress inbox;
    std::uint64_t home;  ///< where its owner keeps this very struct, in its own address space
};

/// A context's front door, in its arena. Whoever has the address may come at any time, even after
/// the context has gone, so an inbox is never freed.
///
/// Waking is Dekker's pattern: a sender publishes and then reads `sleeping`, the owner sets
/// `sleeping` and then looks for work. All four accesses are sequentially consistent.
class Inbox {
public:
    enum class State : std::uint8_t {
        open,
        closing,  ///< takes no more messages
        closed,   ///< will never touch a peer's memory again
    };

    /// Each costs the owner a line to poll, and its sender 17 KB.
    static constexpr unsigned max_rings = 16;

    /// Whether the caller may have a ring. If so, dismiss_ring() must follow some day.
    [[nodiscard]] bool admit_ring() noexcept {
        unsigned rings = rings_.load();
        while (rings < max_rings && !rings_.compare_exchange_weak(rings, rings + 1)) {
        }
        return rings < max_rings;
    }
    void dismiss_ring() noexcept { rings_.fetch_sub(1); }

    /// Rings once per sleep, with the caller's `bell`. False if the owner turns out to be gone.
    bool wake(const Doorbell& bell) noexcept {
        return !sleeping.load() || !sleeping.exchange(false) || bell.ring(address.doorbell);
    }
    /// Tells the owner that something which it sent has been read.
    void nudge(const Doorbell& bell) noexcept {
        if (awaits_credit.load()) wake(bell);
    }

    Address address{};

    // Seldom written, so that every sender keeps this line in its cache.
    alignas(cache_line) std::atomic<State> state{State::open};
    std::atomic<bool> sleeping{false};
    std::atomic<bool> awaits_credit{false};  ///< wake it for consumed messages too

    SharedQueue shared_queue;

private:
    std::atomic<unsigned> rings_{0};
};

}  // namespace farside::btl::sm
