#pragma once

// The queue that all of a context's senders share, so that a pair of ranks costs no memory until it
// is busy. A sender claims any free place, so one that stops half way holds up nobody.

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <span>

#include "opal/bytes.hpp"

namespace farside::btl::sm {

struct alignas(cache_line) Letter {
    enum class Kind : std::uint8_t {
        copied,  ///< the body is a message
        lent,    ///< the body is a LoanByLetter
        ring,    ///< the body is the SharedAddress of the ring that later messages take
    };
    struct Heading {
        std::uint64_t source;
        std::uint64_t number;  ///< grows with each letter of the sender's
        Kind kind;
        std::uint8_t tag;
        std::uint8_t length;
    };
    static constexpr std::size_t max_body = 2 * cache_line - sizeof(Heading);

    Heading heading;
    std::array<std::byte, max_body> body;
};

class Mailbox {
public:
    /// Senders spread over the shelves, and each keeps to one.
    static constexpr unsigned shelves = 4;
    static constexpr unsigned places = 64;

    /// False if the shelf is full.
    [[nodiscard]] bool post(unsigned shelf, Letter::Heading heading, ByteView body) noexcept {
        std::atomic<std::uint64_t>& claims = claims_[shelf].places;
        std::uint64_t claimed = 0;
        unsigned place = 0;
        while (!claims.compare_exchange_weak(claimed, claimed | bit(place))) {
            if (claimed == UINT64_MAX) return false;
            place = static_cast<unsigned>(std::countr_one(claimed));
        }
        Letter& letter = letters_[shelf][place];
        heading.length = static_cast<std::uint8_t>(body.size());
        letter.heading = heading;
        std::ranges::copy(body, letter.body.begin());
        posted_[shelf].fetch_or(bit(place));
        return true;
    }

    [[nodiscard]] bool is_full(unsigned shelf) const noexcept {
        return claims_[shelf].places.load() == UINT64_MAX;
    }
    [[nodiscard]] bool has_letters() const noexcept {
        std::uint64_t any = 0;
        for (const auto& posted : posted_) any |= posted.load();
        return any != 0;
    }

    /// For the owner: calls `read(letter)` for those that wait now, each sender's in order.
    template <class Read>
    void empty(Read&& read) noexcept {
        for (unsigned shelf = 0; shelf < shelves; ++shelf) {
            if (posted_[shelf].load() == 0) continue;
            const std::uint64_t taken = posted_[shelf].exchange(0);
            std::array<std::pair<std::uint64_t, const Letter*>, places> all;
            auto* end = all.begin();
            for (std::uint64_t left = taken; left != 0; left &= left - 1) {
                const Letter& letter = letters_[shelf][std::countr_zero(left)];
                *end++ = {letter.heading.number, &letter};
            }
            std::sort(all.begin(), end);
            for (const auto& [number, letter] : std::span(all.begin(), end)) read(*letter);
            claims_[shelf].places.fetch_and(~taken);
        }
    }

    /// Nearly all of its memory, which needn't be kept once nobody reads it.
    [[nodiscard]] std::span<std::byte> bulk() noexcept {
        return std::as_writable_bytes(std::span(letters_));
    }

private:
    static constexpr std::uint64_t bit(unsigned place) { return std::uint64_t{1} << place; }

    struct alignas(cache_line) Claims {
        std::atomic<std::uint64_t> places{0};
    };

    alignas(cache_line) std::array<std::atomic<std::uint64_t>, shelves> posted_{};
    std::array<Claims, shelves> claims_;
    std::array<std::array<Letter, places>, shelves> letters_;  // untouched until they are needed
};

}  // namespace farside::btl::sm
