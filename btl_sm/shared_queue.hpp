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

struct alignas(cache_line) QueueEntry {
    enum class Kind : std::uint8_t {
        copied,      ///< the body is a message
        referenced,  ///< the body is a QueuedReference
        ring,        ///< the body is the SharedAddress of the ring that later messages take
    };
    struct Header {
        std::uint64_t source;
        std::uint64_t number;  ///< grows with each queue entry of the sender's
        Kind kind;
        std::uint8_t tag;
        std::uint8_t length;
    };
    static constexpr std::size_t max_body = 2 * cache_line - sizeof(Header);

    Header header;
    std::array<std::byte, max_body> body;
};

class SharedQueue {
public:
    /// Senders spread over the partitions, and each keeps to one.
    static constexpr unsigned partitions = 4;
    static constexpr unsigned places = 64;

    /// False if the partition is full.
    [[nodiscard]] bool post(unsigned partition, QueueEntry::Header header, ByteView body) noexcept {
        std::atomic<std::uint64_t>& claims = claims_[partition].places;
        std::uint64_t claimed = 0;
        unsigned place = 0;
        while (!claims.compare_exchange_weak(claimed, claimed | bit(place))) {
            if (claimed == UINT64_MAX) return false;
            place = static_cast<unsigned>(std::countr_one(claimed));
        }
        QueueEntry& queue_entry = queue_entries_[partition][place];
        header.length = static_cast<std::uint8_t>(body.size());
        queue_entry.header = header;
        std::ranges::copy(body, queue_entry.body.begin());
        posted_[partition].fetch_or(bit(place));
        return true;
    }

    [[nodiscard]] bool is_full(unsigned partition) const noexcept {
        return claims_[partition].places.load() == UINT64_MAX;
    }
    [[nodiscard]] bool has_queue_entries() const noexcept {
        std::uint64_t any = 0;
        for (const auto& posted : posted_) any |= posted.load();
        return any != 0;
    }

    /// For the owner: calls `read(entry)` for those that wait now, each sender's in order.
    template <class Read>
    void empty(Read&& read) noexcept {
        for (unsigned partition = 0; partition < partitions; ++partition) {
            if (posted_[partition].load() == 0) continue;
            const std::uint64_t taken = posted_[partition].exchange(0);
            std::array<std::pair<std::uint64_t, const QueueEntry*>, places> all;
            auto* end = all.begin();
            for (std::uint64_t left = taken; left != 0; left &= left - 1) {
                const QueueEntry& queue_entry = queue_entries_[partition][std::countr_zero(left)];
                *end++ = {queue_entry.header.number, &queue_entry};
            }
            std::sort(all.begin(), end);
            for (const auto& [number, queue_entry] : std::span(all.begin(), end))
                read(*queue_entry);
            claims_[partition].places.fetch_and(~taken);
        }
    }

    /// Nearly all of its memory, which needn't be kept once nobody reads it.
    [[nodiscard]] std::span<std::byte> bulk() noexcept {
        return std::as_writable_bytes(std::span(queue_entries_));
    }

private:
    static constexpr std::uint64_t bit(unsigned place) { return std::uint64_t{1} << place; }

    struct alignas(cache_line) Claims {
        std::atomic<std::uint64_t> places{0};
    };

    alignas(cache_line) std::array<std::atomic<std::uint64_t>, partitions> posted_{};
    std::array<Claims, partitions> claims_;
    std::array<std::array<QueueEntry, places>, partitions>
        queue_entries_;  // untouched until they are needed
};

}  // namespace farside::btl::sm
