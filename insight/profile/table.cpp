#include "insight/profile/table.hpp"

#include <algorithm>

#include "opal/words.hpp"

namespace farside::insight {
namespace {

constexpr std::size_t most_rows_in_text = 5;
constexpr std::size_t most_rows_in_page = 50;

bool is_text(const Table::Cell& cell) { return std::holds_alternative<std::string>(cell); }

std::string text_of(const Table::Cell& cell) {
    if (const auto* time = std::get_if<Table::Time>(&cell)) return as_seconds(time->nanoseconds);
    return is_text(cell) ? std::get<std::string>(cell) : concat(std::get<std::uint64_t>(cell));
}

std::string heading_of(std::string_view column) {
    std::string heading(column);
    std::ranges::replace(heading, '_', ' ');
    return heading;
}

std::string title_of(const Table& table, std::size_t shown) {
    return shown == table.rows.size()
               ? std::string(table.title)
               : concat(table.title, " (", shown, " of ", table.rows.size(), ")");
}

}  // namespace

std::string html_text(std::string_view text) {
    std::string html;
    for (const char character : text) {
        const bool is_markup = std::string_view("<>&\"'").find(character) != std::string_view::npos;
        html += is_markup ? concat("&#", int{character}, ";") : std::string(1, character);
    }
    return html;
}

std::string Table::as_text() const {
    if (rows.empty()) return {};
    const std::size_t shown = std::min(rows.size(), most_rows_in_text);
    std::vector<std::string> lines(shown + 1);
    for (std::size_t column = 0; column < columns.size(); ++column) {
        std::vector<std::string> cells{heading_of(columns[column])};
        for (std::size_t row = 0; row < shown; ++row) cells.push_back(text_of(rows[row][column]));
        const std::size_t width = std::ranges::max(cells, {}, &std::string::size).size();
        for (std::size_t row = 0; row <= shown; ++row) {
            const std::string gap(width - cells[row].size(), ' ');
            lines[row] += "  " + (is_text(rows[0][column]) ? cells[row] + gap : gap + cells[row]);
        }
    }
    std::string text = "\n" + title_of(*this, shown) + ":";
    for (const std::string& line : lines)
        text += "\n" + line.substr(0, line.find_last_not_of(' ') + 1);
    return text;
}

std::string Table::as_json() const {
    std::string items;
    for (const auto& row : rows) {
        items += items.empty() ? "\n    {" : ",\n    {";
        for (std::size_t column = 0; column < columns.size(); ++column) {
            const std::string text = text_of(row[column]);
            items += concat(column == 0 ? "" : ", ", json_text(columns[column]), ": ",
                            is_text(row[column]) ? json_text(text) : text);
        }
        items += "}";
    }
    return concat(",\n  ", json_text(key), ": [", items, items.empty() ? "]" : "\n  ]");
}

std::string Table::as_html() const {
    if (rows.empty()) return {};
    const std::size_t shown = std::min(rows.size(), most_rows_in_page);
    const auto cell = [&](std::string_view tag, std::size_t column, const std::string& text) {
        return concat("<", tag, is_text(rows[0][column]) ? ">" : " class=n>", html_text(text));
    };
    std::string html = concat("<h2>", title_of(*this, shown), "</h2>\n<div><table><tr>");
    for (std::size_t column = 0; column < columns.size(); ++column)
        html += cell("th", column, heading_of(columns[column]));
    for (const auto& row : std::span(rows).first(shown)) {
        html += "\n<tr>";
        for (std::size_t column = 0; column < columns.size(); ++column)
            html += cell("td", column, text_of(row[column]));
    }
    return html + "\n</table></div>\n";
}

}  // namespace farside::insight
