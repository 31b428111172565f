#include "opal/words.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>

namespace farside {
namespace {

std::string two_hex_digits(unsigned char byte) { return hexadecimal(0x100U + byte).substr(3); }

/// How many bytes the first character has, or 0 if it isn't a printable one of UTF-8's.
std::size_t printable_length(std::string_view text) {
    const auto first = static_cast<unsigned char>(text.front());
    const auto length = static_cast<std::size_t>(std::countl_one(first));
    if (length == 0) return first >= ' ' && first != 0x7F ? 1 : 0;
    if (length == 1 || length > std::min<std::size_t>(text.size(), 4)) return 0;
    std::uint32_t code = first & (0x7FU >> length);
    for (const char next : text.substr(1, length - 1)) {
        if (std::countl_one(static_cast<unsigned char>(next)) != 1) return 0;
        code = code << 6U | (static_cast<unsigned char>(next) & 0x3FU);
    }
    constexpr std::array<std::uint32_t, 3> least{0xA0, 0x800, 0x10000};
    const bool is_surrogate = code >= 0xD800 && code < 0xE000;
    return code >= least[length - 2] && code <= 0x10FFFF && !is_surrogate ? length : 0;
}

}  // namespace

std::string as_runs(std::vector<int> numbers) {
    std::sort(numbers.begin(), numbers.end());
    std::string text;
    for (std::size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
        while (last + 1 < numbers.size() && numbers[last + 1] <= numbers[last] + 1) ++last;
        text += concat(text.empty() ? "" : ",", numbers[first]);
        if (numbers[last] != numbers[first]) text += concat("-", numbers[last]);
    }
    return text;
}

std::string ranks_in_words(std::vector<int> ranks) {
    constexpr std::size_t room = 32;
    std::sort(ranks.begin(), ranks.end());
    ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
    const std::string runs = as_runs(ranks);
    const std::size_t cut = runs.find(',', room);
    if (cut == std::string::npos) return (ranks.size() == 1 ? "rank " : "ranks ") + runs;
    return concat("ranks ", runs.substr(0, cut), ",... (", ranks.size(), " in all)");
}

std::string as_seconds(std::uint64_t nanoseconds) {
    constexpr std::uint64_t million = 1'000'000;
    const std::uint64_t microseconds = nanoseconds / 1000;
    return concat(microseconds / million, ".", concat(million + microseconds % million).substr(1));
}

std::string hexadecimal(std::uint64_t number) {
    std::array<char, 18> text{'0', 'x'};
    return {text.data(), std::to_chars(&text[2], text.data() + text.size(), number, 16).ptr};
}

std::string printable(std::string_view text) {
    std::string clean;
    while (!text.empty()) {
        const std::size_t length = printable_length(text);
        clean += length != 0 ? std::string(text.substr(0, length))
                             : "\\x" + two_hex_digits(static_cast<unsigned char>(text.front()));
        text.remove_prefix(std::max<std::size_t>(length, 1));
    }
    return clean;
}

std::string json_text(std::string_view text) {
    std::string json = "\"";
    for (const char character : text) {
        const auto code = static_cast<unsigned char>(character);
        if (code < ' ' || character == '"' || character == '\\') {
            json += "\\u00" + two_hex_digits(code);
        } else {
            json += character;
        }
    }
    return json + '"';
}

}  // namespace farside
