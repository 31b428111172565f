#include "mca/datatype/copy.hpp"

#include <algorithm>

#include "mca/datatype/simd.hpp"

namespace farside {
namespace {

/// Beyond this, the C library's choice of instructions is worth a call for each block.
constexpr std::size_t longest_inline_block = 2048;

/// `count` blocks of `length` bytes on their way from one stride to another.
struct Blocks {
    std::byte* to;
    std::int64_t to_stride;
    const std::byte* from;
    std::int64_t from_stride;
    std::size_t length;
    std::size_t count;
};

template <auto Move>
[[gnu::always_inline]] inline void move_each(Blocks blocks) noexcept {
    for (; blocks.count != 0; --blocks.count) {
        Move(blocks.to, blocks.from, blocks.length);
        blocks.to = displaced(blocks.to, blocks.to_stride);
        blocks.from = displaced(blocks.from, blocks.from_stride);
    }
}

/// Moves `Width` bytes through one register.
template <std::size_t Width>
[[gnu::always_inline]] inline void move_word(std::byte* to, const std::byte* from) noexcept {
    using Word [[gnu::vector_size(Width)]] = char;
    Word word;
    std::memcpy(&word, from, Width);
    std::memcpy(to, &word, Width);
}

template <std::size_t Width>
void move_words(Blocks blocks) noexcept {
    // Stores miss the cache one after another, whereas prefetches overlap.
    const auto ahead = static_cast<std::int64_t>(8 * static_cast<std::uint64_t>(blocks.to_stride));
#pragma GCC unroll 4
    for (; blocks.count != 0; --blocks.count) {
        if (blocks.count > 8) __builtin_prefetch(displaced(blocks.to, ahead), 1);
        move_word<Width>(blocks.to, blocks.from);
        blocks.to = displaced(blocks.to, blocks.to_stride);
        blocks.from = displaced(blocks.from, blocks.from_stride);
    }
}

/// For `Width` bytes or more. Only the first and the last store can straddle a cache line.
template <std::size_t Width>
[[gnu::always_inline]] inline void move_wide(std::byte* to, const std::byte* from,
                                             std::size_t length) noexcept {
    move_word<Width>(to, from);
    const std::size_t last = length - Width;
    const std::size_t aligned = Width - reinterpret_cast<std::uintptr_t>(to) % Width;
    for (std::size_t at = aligned; at < last; at += Width) move_word<Width>(to + at, from + at);
    move_word<Width>(to + last, from + last);
}

void move_rows_baseline(const Blocks& blocks) noexcept { move_each<move_wide<16>>(blocks); }
FARSIDE_AVX2 void move_rows_avx2(const Blocks& blocks) noexcept {
    move_each<move_wide<32>>(blocks);
}
FARSIDE_AVX512 void move_rows_avx512(const Blocks& blocks) noexcept {
    move_each<move_wide<64>>(blocks);
}

const Simd simd = best_simd();

void move_rows(const Blocks& blocks) noexcept {
    if (simd == Simd::avx512 && blocks.length >= 64) return move_rows_avx512(blocks);
    if (simd >= Simd::avx2) return move_rows_avx2(blocks);
    move_rows_baseline(blocks);
}

void move_many(const Blocks& blocks) noexcept {
    switch (blocks.length) {
        case 4: return move_words<4>(blocks);
        case 8: return move_words<8>(blocks);
        case 16: return move_words<16>(blocks);
        default: break;
    }
    if (blocks.length > 32 && blocks.length <= longest_inline_block) return move_rows(blocks);
    move_each<copy_bytes>(blocks);
}

/// Irregular types give runs of one or two blocks, for which a call would cost the most.
[[gnu::always_inline]] inline void move(const Blocks& blocks) noexcept {
    if (blocks.count > 2) return move_many(blocks);
    move_each<copy_bytes>(blocks);
}

Blocks gathering(std::byte* packed, const std::byte* base, const Run& run) noexcept {
    return {.to = packed,
            .to_stride = static_cast<std::int64_t>(run.length),
            .from = displaced(base, run.offset),
            .from_stride = run.stride,
            .length = run.length,
            .count = run.count};
}

Blocks scattering(std::byte* base, const Run& run, const std::byte* packed) noexcept {
    return {.to = displaced(base, run.offset),
            .to_stride = run.stride,
            .from = packed,
            .from_stride = static_cast<std::int64_t>(run.length),
            .length = run.length,
            .count = run.count};
}

/// The one element with a hole: a value of two bytes, and an index at offset four.
constexpr std::size_t holed_size = element_size(Element::int16_int32);

void unpack_holed(std::byte* base, Cursor& cursor, const std::byte* element) noexcept {
    std::byte* to = displaced(base, cursor.next(holed_size).offset);
    move_word<2>(to, element);
    move_word<4>(to + 4, element + 4);
}

}  // namespace

void gather(std::byte* packed, const std::byte* base, const Run& run) noexcept {
    move(gathering(packed, base, run));
}

void scatter(std::byte* base, const Run& run, const std::byte* packed) noexcept {
    move(scattering(base, run, packed));
}

void pack(std::byte* packed, const std::byte* base, Cursor& cursor, std::size_t size) noexcept {
    for (std::size_t done = 0; done < size;) {
        const Run run = cursor.next(size - done);
        move(gathering(packed + done, base, run));
        done += run.bytes();
    }
}

void unpack(std::byte* base, Cursor& cursor, const std::byte* packed, std::size_t size) noexcept {
    if (cursor.covers_holes()) [[unlikely]] {
        for (std::size_t done = 0; done < size; done += holed_size) {
            unpack_holed(base, cursor, packed + done);
        }
        return;
    }
    for (std::size_t done = 0; done < size;) {
        const Run run = cursor.next(size - done);
        move(scattering(base, run, packed + done));
        done += run.bytes();
    }
}

void copy(std::byte* to_base, Cursor& to, const std::byte* from_base, Cursor& from,
          std::size_t size) noexcept {
    if (to.covers_holes()) [[unlikely]] {
        for (std::size_t done = 0; done < size; done += holed_size) {
            std::array<std::byte, holed_size> element{};
            pack(element.data(), from_base, from, holed_size);
            unpack_holed(to_base, to, element.data());
        }
        return;
    }
    while (size != 0) {
        // Blocks of one length pair off. Otherwise the longer serves as the other's packed buffer.
        const Run target = to.peek();
        const Run source = from.peek();
        std::size_t moved = 0;
        if (target.length > source.length) {
            moved = to.next(std::min<std::size_t>(size, target.length)).length;
            pack(displaced(to_base, target.offset), from_base, from, moved);
        } else if (target.length < source.length) {
            moved = from.next(std::min<std::size_t>(size, source.length)).length;
            unpack(to_base, to, displaced(from_base, source.offset), moved);
        } else {
            const Run run = to.next(std::min<std::size_t>(size, source.bytes()));
            moved = from.next(run.bytes()).bytes();
            Blocks blocks = scattering(to_base, run, displaced(from_base, source.offset));
            blocks.from_stride = source.stride;
            move(blocks);
        }
        size -= moved;
    }
}

}  // namespace farside
