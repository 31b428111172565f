#pragma once

// The report's tables, in each of its three forms.

#include <variant>

#include "insight/timed_call.hpp"

namespace farside::insight {

struct Table {
    struct Time {
        Nanoseconds nanoseconds;
    };
    using Cell = std::variant<std::string, std::uint64_t, Time>;

    std::string_view key;  ///< in JSON
    std::string_view title;
    std::vector<std::string_view> columns;  ///< JSON's keys too
    std::vector<std::vector<Cell>> rows;    ///< the weightiest first

    /// Each line after a newline. Nothing if there are no rows.
    [[nodiscard]] std::string as_text() const;
    /// After a comma.
    [[nodiscard]] std::string as_json() const;
    [[nodiscard]] std::string as_html() const;
};

std::string html_text(std::string_view text);

}  // namespace farside::insight
