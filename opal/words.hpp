#pragma once

// Values as messages and reports show them, whatever the program's locale.

#include <cstdint>

#include "opal/api.hpp"
#include "opal/text.hpp"

namespace farside {

/// "0-3,8"
FARSIDE_API std::string as_runs(std::vector<int> numbers);
/// "rank 1" or "ranks 0-3,8", cut short if there are many runs.
FARSIDE_API std::string ranks_in_words(std::vector<int> ranks);
/// To the microsecond.
FARSIDE_API std::string as_seconds(std::uint64_t nanoseconds);
FARSIDE_API std::string hexadecimal(std::uint64_t number);

/// Text from the program, with "\xNN" for control characters and for what isn't UTF-8.
FARSIDE_API std::string printable(std::string_view text);
/// In quotes.
FARSIDE_API std::string json_text(std::string_view text);

inline std::string_view base_name(std::string_view path) noexcept {
    return path.substr(path.rfind('/') + 1);
}

}  // namespace farside
