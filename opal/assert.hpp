#pragma once

#include <cstdio>
#include <cstdlib>

namespace farside {

#ifdef FARSIDE_ASSERTIONS
inline constexpr bool with_assertions = true;
#else
inline constexpr bool with_assertions = false;
#endif

[[noreturn, gnu::cold]] inline void break_rule(const char* rule, const char* file,
                                               int line) noexcept {
    (void)std::fprintf(stderr, "farside: %s:%d: a rule was broken: %s\n", file, line, rule);
    std::abort();
}

}  // namespace farside

/// States a rule, such as which lock a function needs. `configure --enable-assertions` checks it.
#define FARSIDE_ASSERT(rule)                        \
    (!::farside::with_assertions || (rule) ? void() \
                                           : ::farside::break_rule(#rule, __FILE__, __LINE__))
