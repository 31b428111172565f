#pragma once

// The number formats that C++20 has no names for.

#include <bit>
#include <cfloat>
#include <cmath>
#include <cstdint>

namespace farside {

__extension__ using Int128 = __int128;
__extension__ using Uint128 = unsigned __int128;

#if LDBL_MANT_DIG == 113
using Float128 = long double;
#else
using Float128 = __float128;
#endif

/// An IEEE-style number of 16 bits. Arithmetic is in `float`, which has enough digits for a sum or
/// a product to round as if it were exact.
template <int ExponentBits>
class ShortFloat {
public:
    ShortFloat() = default;
    /// To the nearest, and in a tie to the even one.
    explicit ShortFloat(float value) noexcept : bits_(std::signbit(value) ? sign : 0) {
        if (!std::isfinite(value)) {
            bits_ |= std::isnan(value) ? infinity | one / 2 : infinity;
            return;
        }
        const int exponent = std::max(value == 0 ? least : std::ilogb(value), least);
        const double digits = std::nearbyint(std::ldexp(std::abs(double{value}), point - exponent));
        // A carry out of the digits raises the exponent, as it should.
        bits_ |=
            std::min<unsigned>((exponent - least) * one + static_cast<unsigned>(digits), infinity);
    }

    operator float() const noexcept {  // NOLINT(google-explicit-constructor)
        const unsigned magnitude = bits_ & ~sign;
        const int raised = std::max(static_cast<int>(magnitude / one) - 1, 0);
        const float value =
            magnitude > infinity ? NAN
            : magnitude == infinity
                ? INFINITY
                : std::ldexp(static_cast<float>(magnitude - raised * one), least + raised - point);
        return (bits_ & sign) != 0 ? -value : value;
    }

private:
    static constexpr int point = 15 - ExponentBits;            ///< digits after it
    static constexpr int least = 2 - (1 << ExponentBits) / 2;  ///< exponent of a normal number
    static constexpr unsigned one = 1U << point;
    static constexpr unsigned sign = 0x8000;
    static constexpr unsigned infinity = sign - one;

    std::uint16_t bits_;
};

using Float16 = ShortFloat<5>;
using Bfloat16 = ShortFloat<8>;

}  // namespace farside
