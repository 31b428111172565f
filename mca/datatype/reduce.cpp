#include "mca/datatype/reduce.hpp"

#include "mca/datatype/copy.hpp"
#include "mca/datatype/reduce_operators.hpp"

namespace farside {
namespace {

using namespace operators;

/// A loop of a fixed length, which the compiler turns into as few vector instructions as it can.
template <class Operator, std::size_t Size>
[[gnu::always_inline]] inline void apply_fixed(std::byte* target,
                                               const std::byte* operands) noexcept {
#ifdef __clang__
#pragma clang loop vectorize(assume_safety)
#else
#pragma GCC ivdep
#pragma GCC unroll 1  // or GCC unrolls it into scalars before it looks for vectors
#endif
    for (std::size_t at = 0; at < Size; at += Operator::size) {
        Operator::apply(target + at, operands + at);
    }
}

template <class Operator>
[[gnu::always_inline]] inline void apply_each(std::byte* target, const std::byte* operands,
                                              std::size_t size) noexcept {
    for (std::size_t at = 0; at < size; at += Operator::size) {
        Operator::apply(target + at, operands + at);
    }
}

/// `Width` is the vectors' size in bytes, or 0 for an operator that vectors don't help.
template <class Operator, std::size_t Width>
[[gnu::always_inline]] inline void apply_block(std::byte* target, const std::byte* operands,
                                               std::size_t size) noexcept {
    std::size_t at = 0;
    if constexpr (Width != 0) {
        // Vectors that straddle cache lines cost double, which a long block doesn't put up with.
        constexpr std::size_t worth_aligning = 16 * Width;
        if (size >= worth_aligning) {
            at =
                -reinterpret_cast<std::uintptr_t>(target) % Width / Operator::size * Operator::size;
            apply_each<Operator>(target, operands, at);
        }
        for (; size - at >= 2 * Width; at += 2 * Width) {
            apply_fixed<Operator, Width>(target + at, operands + at);
            apply_fixed<Operator, Width>(target + at + Width, operands + at + Width);
        }
        for (; size - at >= 16; at += 16) apply_fixed<Operator, 16>(target + at, operands + at);
    }
    apply_each<Operator>(target + at, operands + at, size - at);
}

template <class Operator, std::size_t Width>
[[gnu::always_inline]] inline void apply_dense(std::byte* target, const std::byte* operands,
                                               std::size_t size) noexcept {
    if (size == Operator::size) return Operator::apply(target, operands);
    apply_block<Operator, Width>(target, operands, size);
}

/// One copy of each operator's loop for each level of vectors.
template <Simd Level, class Operator>
struct Vectorised {
    [[gnu::noinline]] static void dense(std::byte* target, const std::byte* operands,
                                        std::size_t size) noexcept {
        apply_dense<Operator, 16>(target, operands, size);
    }
};

template <class Operator>
struct Vectorised<Simd::avx2, Operator> {
    FARSIDE_AVX2 static void dense(std::byte* target, const std::byte* operands,
                                   std::size_t size) noexcept {
        apply_dense<Operator, 32>(target, operands, size);
    }
};

template <class Operator>
struct Vectorised<Simd::avx512, Operator> {
    FARSIDE_AVX512 static void dense(std::byte* target, const std::byte* operands,
                                     std::size_t size) noexcept {
        apply_dense<Operator, 64>(target, operands, size);
    }
};

template <class Operator>
void dense_plain(std::byte* target, const std::byte* operands, std::size_t size) noexcept {
    apply_each<Operator>(target, operands, size);
}

/// Blocks too short for a vector need no call, and are the same at every level.
template <class Operator>
[[gnu::noinline]] void strided_plain(std::byte* base, const Run& run,
                                     const std::byte* operands) noexcept {
    const auto [offset, length, count, stride] = run;
    std::byte* target = displaced(base, offset);
    for (const std::byte* end = operands + length * count; operands != end; operands += length) {
        apply_dense<Operator, 0>(target, operands, length);
        target = displaced(target, stride);
    }
}

template <class Operator, auto Dense>
void strided(std::byte* base, const Run& run, const std::byte* operands) noexcept {
    if (run.length <= 2 * Operator::size) return strided_plain<Operator>(base, run, operands);
    const auto [offset, length, count, stride] = run;
    std::byte* target = displaced(base, offset);
    for (const std::byte* end = operands + length * count; operands != end; operands += length) {
        Dense(target, operands, length);
        target = displaced(target, stride);
    }
}

template <class Operator>
constexpr Reducer plain{dense_plain<Operator>, strided_plain<Operator>};

/// Fills the table of one level.
template <Simd Level>
class ReducerTableBuilder {
public:
    constexpr ReducerTableBuilder() {
        using enum Element;
        for (std::size_t index = 0; index < element_count; ++index) {
            at(Op::no_op, static_cast<Element>(index)) = {
                [](std::byte*, const std::byte*, std::size_t) noexcept {},
                [](std::byte*, const Run&, const std::byte*) noexcept {}};
            at(Op::replace, static_cast<Element>(index)) = {copy_bytes, scatter};
        }
        at(Op::replace, int16_int32) = plain<Located<std::int16_t, std::int32_t, Keep::operand>>;

        add_integers<std::int8_t>(int8, uint8);
        add_integers<std::int16_t>(int16, uint16);
        add_integers<std::int32_t>(int32, uint32);
        add_integers<std::int64_t>(int64, uint64);
        add_integers<Int128, Uint128>(int128, uint128);
        add_floating<Float16>(float16, complex_float16);
        add_real<Bfloat16>(bfloat16);
        add_floating<float>(float32, complex_float32);
        add_floating<double>(float64, complex_float64);
        add_floating<long double>(long_double, complex_long_double);
        add_floating<Float128>(float128, complex_float128);
        add_pair<std::int16_t, std::int32_t>(int16_int32);
        add_pair<std::int32_t, std::int32_t>(int32_int32);
        add_pair<std::int64_t, std::int32_t>(int64_int32);
        add_pair<float, std::int32_t>(float32_int32);
        add_pair<double, std::int32_t>(float64_int32);
        add_pair<long double, std::int32_t>(long_double_int32);
        add_pair<float, float>(float32_float32);
        add_pair<double, double>(float64_float64);
    }

    ReducerTable table{};

private:
    constexpr Reducer& at(Op op, Element element) {
        return table[static_cast<std::size_t>(op)][static_cast<std::size_t>(element)];
    }

    template <class T, const auto& Function>
    static constexpr Reducer scalar() {
        using Operator = Scalar<T, Function>;
        if constexpr (sizeof(T) > sizeof(double) || std::is_class_v<T>) {
            return plain<Operator>;
        } else {
            constexpr auto dense = Vectorised<Level, Operator>::dense;
            return {dense, strided<Operator, dense>};
        }
    }

    template <class T>
    constexpr void add_ordering(Element element) {
        at(Op::min, element) = scalar<T, min>();
        at(Op::max, element) = scalar<T, max>();
    }

    template <class Signed, class Unsigned = std::make_unsigned_t<Signed>>
    constexpr void add_integers(Element with_sign, Element without_sign) {
        add_ordering<Signed>(with_sign);
        add_ordering<Unsigned>(without_sign);
        for (const Element element : {with_sign, without_sign}) {
            at(Op::sum, element) = scalar<Unsigned, sum>();
            at(Op::prod, element) = scalar<Unsigned, prod>();
            at(Op::land, element) = scalar<Unsigned, land>();
            at(Op::lor, element) = scalar<Unsigned, lor>();
            at(Op::lxor, element) = scalar<Unsigned, lxor>();
            at(Op::band, element) = scalar<Unsigned, band>();
            at(Op::bor, element) = scalar<Unsigned, bor>();
            at(Op::bxor, element) = scalar<Unsigned, bxor>();
        }
    }

    template <class T>
    constexpr void add_real(Element real) {
        add_ordering<T>(real);
        at(Op::sum, real) = scalar<T, sum>();
        at(Op::prod, real) = scalar<T, prod>();
    }

    template <class T>
    constexpr void add_floating(Element real, Element complex) {
        add_real<T>(real);
        at(Op::sum, complex) = at(Op::sum, real);
        at(Op::prod, complex) = plain<ComplexProduct<T>>;
    }

    template <class Value, class Index>
    constexpr void add_pair(Element element) {
        at(Op::minloc, element) = plain<Located<Value, Index, Keep::least>>;
        at(Op::maxloc, element) = plain<Located<Value, Index, Keep::greatest>>;
    }
};

template <Simd Level>
constexpr ReducerTable table = ReducerTableBuilder<Level>().table;

}  // namespace

const ReducerTable& reducers_for([[maybe_unused]] Simd level) noexcept {
#if defined(__x86_64__)
    if (level == Simd::avx512) return table<Simd::avx512>;
    if (level == Simd::avx2) return table<Simd::avx2>;
#endif
    return table<Simd::baseline>;
}

const ReducerTable best_reducers = reducers_for(best_simd());

}  // namespace farside
