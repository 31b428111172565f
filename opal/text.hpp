#pragma once

#include <concepts>
#include <string>
#include <string_view>
#include <vector>

namespace farside {

inline void append(std::string& text, std::string_view piece) { text += piece; }

template <std::integral Integer>
void append(std::string& text, Integer number) {
    text += std::to_string(number);
}

/// Joins strings and integers into one string.
template <class... Pieces>
std::string concat(const Pieces&... pieces) {
    std::string text;
    (append(text, pieces), ...);
    return text;
}

/// `text` without the white space around it.
inline std::string_view trim(std::string_view text) {
    constexpr std::string_view spaces = " \t\r\n";
    const std::size_t first = text.find_first_not_of(spaces);
    if (first == std::string_view::npos) return {};
    return text.substr(first, text.find_last_not_of(spaces) - first + 1);
}

/// Of ASCII letters only, whatever the program's locale.
inline std::string lower_case(std::string_view text) {
    std::string lower(text);
    for (char& letter : lower) {
        if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
    }
    return lower;
}

/// The pieces of `text` between separators, leaving out empty ones.
inline std::vector<std::string_view> split(std::string_view text, char separator) {
    std::vector<std::string_view> pieces;
    while (!text.empty()) {
        const std::string_view piece = text.substr(0, text.find(separator));
        if (!piece.empty()) pieces.push_back(piece);
        text.remove_prefix(piece.empty() ? 1 : piece.size());
    }
    return pieces;
}

}  // namespace farside
