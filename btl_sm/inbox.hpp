#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

#include "btl_sm/doorbell.hpp"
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
        closed,   ///< will never touch a peer's ring again
    };

    /// Offers the owner a new ring. False if too many are waiting for it already.
    [[nodiscard]] bool announce(const SharedAddress& ring) noexcept {
        std::uint64_t claimed = claimed_.load();
        unsigned place = 0;
        do {
            if (claimed == UINT64_MAX) return false;
            place = static_cast<unsigned>(std::countr_one(claimed));
        } while (!claimed_.compare_exchange_weak(claimed, claimed | bit(place)));
        rings_[place] = ring;
        announced_.fetch_or(bit(place));
        return true;
    }

    [[nodiscard]] bool is_full() const noexcept { return claimed_.load() == UINT64_MAX; }
    [[nodiscard]] bool has_announcement() const noexcept { return announced_.load() != 0; }

    /// For the owner, if has_announcement().
    [[nodiscard]] SharedAddress take_announcement() noexcept {
        const auto place = static_cast<unsigned>(std::countr_zero(announced_.load()));
        const SharedAddress ring = rings_[place];
        announced_.fetch_and(~bit(place));
        claimed_.fetch_and(~bit(place));
        return ring;
    }

    /// Rings once per sleep, with the caller's `bell`. False if the owner turns out to be gone.
    bool wake(const Doorbell& bell) noexcept {
        return !sleeping.load() || !sleeping.exchange(false) || bell.ring(address.doorbell);
    }

    Address address{};

    // Seldom written, so that every sender keeps this line in its cache.
    alignas(cache_line) std::atomic<State> state{State::open};
    std::atomic<bool> sleeping{false};
    std::atomic<bool> awaits_credit{false};  ///< wake it for consumed messages too

private:
    static constexpr std::uint64_t bit(unsigned place) { return std::uint64_t{1} << place; }

    std::atomic<std::uint64_t> claimed_{0};
    std::atomic<std::uint64_t> announced_{0};
    alignas(cache_line) std::array<SharedAddress, 64> rings_{};
};

}  // namespace farside::btl::sm
