#pragma once

// The queue from one context to another that it keeps busy, in the sender's arena.
//
// A slot is a header word and its body, in consecutive cache lines. The reader polls the header
// itself, which is valid once it bears the stamp of the current lap, so a short message costs one
// line and nothing else. A slot that starts near the end runs on into spare lines, and ends the
// lap. The writer reads `consumed` only when it seems to be out of room or wants fragments back.

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <cstring>

#include "btl_sm/joint_copy.hpp"
#include "mca/shared_memory.hpp"
#include "opal/bytes.hpp"

namespace farside::btl::sm {

enum class SlotKind : std::uint8_t {
    copied,      ///< the body is a message
    referenced,  ///< the body is a FragmentReference
    invitation,  ///< Ring::joint_copy may have work
    farewell,    ///< the sender has gone
};

struct SlotHeader {
    std::uint32_t stamp;
    std::uint16_t length;
    std::uint8_t tag;
    SlotKind kind;
};

struct Ring {
    static constexpr std::size_t lines = 256;
    static constexpr std::size_t max_slot_lines = 8;
    static constexpr std::size_t max_body = max_slot_lines * cache_line - sizeof(SlotHeader);
    static constexpr std::size_t line_words = cache_line / sizeof(std::uint64_t);

    // A position counts lines since the ring was made.

    /// Starts far from the small numbers that payloads are full of.
    static constexpr std::uint32_t stamp(std::uint64_t position) {
        return static_cast<std::uint32_t>(position / lines) + 0x9E3779B9U;
    }
    static constexpr std::uint64_t after(std::uint64_t position, std::size_t length) {
        const std::size_t needed = (sizeof(SlotHeader) + length + cache_line - 1) / cache_line;
        return position + std::min(needed, lines - position % lines);
    }

    std::atomic_ref<std::uint64_t> header(std::uint64_t position) noexcept {
        return std::atomic_ref(words[position % lines * line_words]);
    }
    std::byte* body(std::uint64_t position) noexcept {
        return reinterpret_cast<std::byte*>(&words[position % lines * line_words + 1]);
    }

    std::uint64_t source = 0;
    SharedAddress source_inbox;

    alignas(cache_line) std::atomic<std::uint64_t> consumed{0};
    std::atomic<bool> released{false};  ///< the reader will never touch the ring again

    JointCopy joint_copy;

    alignas(
        cache_line) std::array<std::uint64_t, (lines + max_slot_lines - 1) * line_words> words{};
};

/// The sender's side of a ring.
class RingWriter {
public:
    RingWriter() = default;
    explicit RingWriter(Ring& ring) noexcept : ring_(&ring) {}

    /// A slot's later lines may be polled as headers in the next lap. The rare message that would
    /// pass for one there can't be copied, which spares all others any clearing of lines.
    [[nodiscard]] bool can_copy(ByteView message) const noexcept {
        if (message.size() > Ring::max_body) return false;
        const std::uint32_t next_stamp = Ring::stamp(position_ + Ring::lines);
        for (std::size_t at = first_line_body; at < message.size(); at += cache_line) {
            // write() pads a word that the message only begins with zeroes.
            std::uint32_t word = 0;
            if (at + sizeof word <= message.size()) {
                word = load<std::uint32_t>(&message[at]);
            } else {
                std::memcpy(&word, &message[at], message.size() - at);
            }
            if (word == next_stamp) return false;
        }
        return true;
    }

    /// Always keeps one line back, for the farewell.
    [[nodiscard]] bool has_room(std::size_t length) noexcept {
        const std::uint64_t end = Ring::after(position_, length);
        return end - consumed_ < Ring::lines || end - refresh() < Ring::lines;
    }

    void write(SlotKind kind, std::uint8_t tag, ByteView body) noexcept {
        std::byte* to = ring_->body(position_);
        // The line that the reader is polling goes last, so that it changes hands only once.
        if (body.size() > first_line_body) {
            store(to + (body.size() - 1) / sizeof(SlotHeader) * sizeof(SlotHeader), SlotHeader{});
            std::memcpy(to + first_line_body, &body[first_line_body],
                        body.size() - first_line_body);
            std::memcpy(to, body.data(), first_line_body);
        } else if (!body.empty()) {
            std::memcpy(to, body.data(), body.size());
        }
        const SlotHeader header{Ring::stamp(position_), static_cast<std::uint16_t>(body.size()),
                                tag, kind};
        ring_->header(position_).store(std::bit_cast<std::uint64_t>(header));
        position_ = Ring::after(position_, body.size());
    }

    /// Looks how far the reader has come.
    std::uint64_t refresh() noexcept {
        consumed_ = std::clamp(ring_->consumed.load(), consumed_, position_);
        return consumed_;
    }

    [[nodiscard]] Ring* ring() const noexcept { return ring_; }
    [[nodiscard]] std::uint64_t position() const noexcept { return position_; }
    /// As of the last refresh().
    [[nodiscard]] std::uint64_t consumed() const noexcept { return consumed_; }

private:
    static constexpr std::size_t first_line_body = cache_line - sizeof(SlotHeader);

    Ring* ring_ = nullptr;
    std::uint64_t position_ = 0;
    std::uint64_t consumed_ = 0;
};

}  // namespace farside::btl::sm
