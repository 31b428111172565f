#pragma once

#include <concepts>
#include <string>
#include <string_view>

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

}  // namespace farside
