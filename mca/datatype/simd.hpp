#pragma once

// A kernel is written once, as a plain loop, and inlined into one function for each level. The
// choice is made through tables and not by the loader (ifunc), which runs before sanitizers start.

#include <cstdint>

#if defined(__x86_64__)
#define FARSIDE_AVX2 [[gnu::target("avx2")]]
#define FARSIDE_AVX512 [[gnu::target("avx512f,avx512bw,avx512dq,avx512vl")]]
#else
#define FARSIDE_AVX2
#define FARSIDE_AVX512
#endif

namespace farside {

enum class Simd : std::uint8_t { baseline, avx2, avx512 };

/// The widest vectors that this CPU and its kernel support.
inline Simd best_simd() noexcept {
#if defined(__x86_64__)
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
        return Simd::avx512;
    }
    if (__builtin_cpu_supports("avx2")) return Simd::avx2;
#endif
    return Simd::baseline;
}

}  // namespace farside
