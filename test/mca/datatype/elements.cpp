#include "test/mca/datatype/elements.hpp"

#include <cfloat>
#include <cstdlib>
#include <type_traits>

#include "mca/datatype/numbers.hpp"

namespace farside::test {
namespace {

template <class T>
struct Complex {
    T first;
    T second;
};

template <class Value, class Index>
struct Pair {
    Value first;
    Index second;
};

template <class T>
constexpr bool is_complex = false;
template <class T>
constexpr bool is_complex<Complex<T>> = true;
template <class T>
constexpr bool has_fields = requires(T value) {
    value.first;
};
template <class T>
constexpr bool is_integer =
    std::is_integral_v<T> || std::is_same_v<T, Int128> || std::is_same_v<T, Uint128>;

/// Calls `visitor` with a value of the element's type.
auto visit(Element element, auto visitor) {
    using enum Element;
    switch (element) {
        case int8: return visitor(std::int8_t{});
        case int16: return visitor(std::int16_t{});
        case int32: return visitor(std::int32_t{});
        case int64: return visitor(std::int64_t{});
        case int128: return visitor(Int128{});
        case uint128: return visitor(Uint128{});
        case float16: return visitor(Float16{});
        case bfloat16: return visitor(Bfloat16{});
        case complex_float16: return visitor(Complex<Float16>{});
        case uint8: return visitor(std::uint8_t{});
        case uint16: return visitor(std::uint16_t{});
        case uint32: return visitor(std::uint32_t{});
        case uint64: return visitor(std::uint64_t{});
        case float32: return visitor(0.0F);
        case float64: return visitor(0.0);
        case long_double: return visitor(0.0L);
        case float128: return visitor(Float128{});
        case complex_float32: return visitor(Complex<float>{});
        case complex_float64: return visitor(Complex<double>{});
        case complex_long_double: return visitor(Complex<long double>{});
        case complex_float128: return visitor(Complex<Float128>{});
        case int16_int32: return visitor(Pair<std::int16_t, int>{});
        case int32_int32: return visitor(Pair<int, int>{});
        case int64_int32: return visitor(Pair<std::int64_t, int>{});
        case float32_int32: return visitor(Pair<float, int>{});
        case float64_int32: return visitor(Pair<double, int>{});
        case long_double_int32: return visitor(Pair<long double, int>{});
        case float32_float32: return visitor(Pair<float, float>{});
        case float64_float64: return visitor(Pair<double, double>{});
        case mixed: break;
    }
    std::abort();
}

template <class T>
T get(const std::byte* from) {
    T value{};
    if constexpr (has_fields<T>) {
        value = {get<decltype(T::first)>(from),
                 get<decltype(T::second)>(from + offsetof(T, second))};
    } else {
        std::memcpy(&value, from, sizeof value);
    }
    return value;
}

template <class T>
void set(std::byte* to, T value) {
    if constexpr (has_fields<T>) {
        set(to, value.first);
        set(to + offsetof(T, second), value.second);
    } else {
        const bool padded = std::is_same_v<T, long double> && LDBL_MANT_DIG == 64;
        std::memcpy(to, &value, padded ? 10 : sizeof value);
    }
}

Uint128 combine_bits(Op op, Uint128 held, Uint128 given) {
    switch (op) {
        case Op::sum: return held + given;
        case Op::prod: return held * given;
        case Op::land: return held != 0 && given != 0 ? 1 : 0;
        case Op::lor: return held != 0 || given != 0 ? 1 : 0;
        case Op::lxor: return (held == 0) == (given == 0) ? 0 : 1;
        case Op::band: return held & given;
        case Op::bor: return held | given;
        case Op::bxor: return held ^ given;
        default: std::abort();
    }
}

template <class T>
T combined(Op op, T held, T given) {
    if constexpr (is_complex<T>) {
        using Part = decltype(T::first);
        if (op == Op::sum)
            return {Part(held.first + given.first), Part(held.second + given.second)};
        return {Part(held.first * given.first - held.second * given.second),
                Part(held.first * given.second + held.second * given.first)};
    } else if constexpr (has_fields<T>) {
        if (held.first == given.first) return held.second <= given.second ? held : given;
        return (held.first < given.first) == (op == Op::minloc) ? held : given;
    } else {
        if (op == Op::min) return std::min(held, given);
        if (op == Op::max) return std::max(held, given);
        if constexpr (is_integer<T>) {
            return static_cast<T>(combine_bits(op, held, given));
        } else {
            return static_cast<T>(op == Op::sum ? held + given : held * given);
        }
    }
}

}  // namespace

Facts facts_of(Element element) {
    return visit(element, []<class T>(T) {
        if constexpr (has_fields<T>) {
            return Facts{sizeof(T), offsetof(T, second) + sizeof(T::second), sizeof(T::first),
                         offsetof(T, second)};
        } else {
            return Facts{sizeof(T), sizeof(T)};
        }
    });
}

std::vector<Op> operations_on(Element element) {
    return visit(element, []<class T>(T) -> std::vector<Op> {
        using enum Op;
        if (is_complex<T>) return {no_op, replace, sum, prod};
        if (has_fields<T>) return {no_op, replace, minloc, maxloc};
        if (!is_integer<T>) return {no_op, replace, sum, prod, min, max};
        return {no_op, replace, sum, prod, min, max, land, lor, lxor, band, bor, bxor};
    });
}

void write_random(Random& random, Element element, std::byte* to) {
    visit(element, [&]<class T>(T) {
        if constexpr (has_fields<T>) {
            set(to, T{static_cast<decltype(T::first)>(random.between(-3, 3)),
                      static_cast<decltype(T::second)>(random.between(-3, 3))});
        } else if constexpr (is_integer<T>) {
            set(to, static_cast<T>(random.one_in(4) ? 0 : Uint128{random.word()} * random.word()));
        } else {
            set(to, static_cast<T>(random.between(-9, 9)));
        }
    });
}

void copy_element(Element element, std::byte* to, const std::byte* from) {
    const Facts facts = facts_of(element);
    std::copy(from, from + facts.hole, to);
    std::copy(from + facts.after, from + facts.end, to + facts.after);
}

void combine(Op op, Element element, std::byte* target, const std::byte* operand) {
    if (op == Op::no_op) return;
    if (op == Op::replace) return copy_element(element, target, operand);
    visit(element, [&]<class T>(T) { set(target, combined(op, get<T>(target), get<T>(operand))); });
}

}  // namespace farside::test
