#include "mca/parameter.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "mca/settings.hpp"
#include "opal/error.hpp"

namespace farside::mca {
namespace {

constexpr std::array<std::string_view, 7> yeses{"true", "yes", "on", "1", "enabled", "t", "y"};
constexpr std::array<std::string_view, 7> noes{"false", "no", "off", "0", "disabled", "f", "n"};

/// The power of two that a unit such as "k", "kb" or "kib" stands for.
std::optional<unsigned> unit_shift(std::string_view unit) {
    if (unit.empty() || unit == "b") return 0;
    const std::size_t scale = std::string_view("kmgt").find(unit.front());
    unit.remove_prefix(1);
    if (scale == std::string_view::npos || !(unit.empty() || unit == "b" || unit == "ib"))
        return std::nullopt;
    return 10 * (scale + 1);
}

std::optional<double> seconds_in(std::string_view unit) {
    struct Unit {
        std::string_view word;
        std::size_t shortened;
        double seconds;
    };
    constexpr std::array units{Unit{"second", 3, 1}, Unit{"minute", 3, 60}, Unit{"hour", 1, 3600},
                               Unit{"hr", 2, 3600}, Unit{"day", 1, 86400}};
    if (unit.empty()) return 1;
    if (unit == "ms") return 1e-3;
    if (unit.size() > 2 && unit.ends_with('s')) unit.remove_suffix(1);
    for (const auto& [word, shortened, seconds] : units) {
        if (unit == word || unit == word.substr(0, shortened) || unit == word.substr(0, 1))
            return seconds;
    }
    return std::nullopt;
}

std::optional<std::chrono::seconds> parse_duration(std::string_view text) {
    constexpr double longest = 1U << 24U;
    const std::string word = lower_case(trim(text));
    double count = 0;
    const auto [unit, error] = std::from_chars(word.data(), word.data() + word.size(), count);
    const auto scale = error == std::errc{} ? seconds_in(trim(unit)) : std::nullopt;
    if (!scale) return std::nullopt;
    const double seconds = std::round(count * *scale);
    const bool whole = std::abs(seconds - count * *scale) < 1e-6;
    if (!whole || seconds < 0 || seconds > longest) return std::nullopt;
    return std::chrono::seconds(static_cast<std::int64_t>(seconds));
}

/// Whether `typed` is `word` with one slip. A short word is a letter away from many real names, so
/// there only swapped and doubled letters count.
bool is_slip_for(std::string_view typed, std::string_view word) {
    const bool is_long = word.size() > 3;
    const auto at =
        static_cast<std::size_t>(std::ranges::mismatch(typed, word).in1 - typed.begin());
    const std::string_view ours = typed.substr(at);
    const std::string_view theirs = word.substr(at);
    const auto tail = [](std::string_view text, std::size_t skip) {
        return text.substr(std::min(skip, text.size()));
    };
    const bool swapped = ours.size() > 1 && theirs.size() > 1 && ours[0] == theirs[1] &&
                         ours[1] == theirs[0] && tail(ours, 2) == tail(theirs, 2);
    const bool added =
        tail(ours, 1) == theirs && (is_long || (at > 0 && typed[at] == typed[at - 1]));
    return swapped || added ||
           (is_long && (ours == tail(theirs, 1) || tail(ours, 1) == tail(theirs, 1)));
}

/// The user's value if the parameter takes it, else the default.
std::string accepted_text(const Parameter& parameter) {
    if (const auto text = user_setting(parameter.name)) {
        const std::string objection = parameter.objection(parameter, *text);
        if (objection.empty()) return *text;
        warn_once(concat("ignoring ", parameter.name, "=\"", *text, "\": ", objection,
                         ".\nUsing the default, ", parameter.default_value, "."));
    }
    const std::string objection = parameter.objection(parameter, parameter.default_value);
    if (!objection.empty())
        fail(Status::bad_argument, "the default of ", parameter.name, " is bad: ", objection);
    return std::string(parameter.default_value);
}

}  // namespace

bool Flag::get() const { return *parse_flag(accepted_text(*this)); }

std::string Flag::objection_to(std::string_view text) const {
    return parse_flag(text) ? "" : "it must be true or false";
}

std::uint64_t Number::get() const { return *parse_number(accepted_text(*this)); }

std::string Number::objection_to(std::string_view text) const {
    const auto value = parse_number(text);
    if (value && *value >= min && *value <= max) return {};
    const std::string range = max != UINT64_MAX ? concat(" from ", min, " to ", max)
                              : min > 0         ? concat(" of at least ", min)
                                                : "";
    return concat("it must be a number", range, " (k, m or g may follow it)");
}

std::chrono::seconds Duration::get() const { return *parse_duration(accepted_text(*this)); }

std::string Duration::objection_to(std::string_view text) const {
    if (parse_duration(text) >= min) return {};
    return concat("it must be a whole number of seconds, from ", min.count(),
                  " up to 194 days, as in 90, 90s, 10m or 2h");
}

Output::Value Output::get() const {
    const std::string text = accepted_text(*this);
    if (const auto flag = parse_flag(text); flag || text.empty()) return {flag.value_or(false), {}};
    const char* home = std::getenv("HOME");
    return {true, home && text.starts_with("~/") ? home + text.substr(1) : text};
}

std::string Output::objection_to(std::string_view text) const {
    const std::string word = lower_case(text);
    if (word.empty() || parse_flag(word)) return {};
    const auto is_meant = [&](std::string_view flag) {
        return flag.size() > 1 && is_slip_for(word, flag);
    };
    const bool is_number = word.find_first_not_of("-0123456789") == std::string::npos;
    if (!is_number && std::ranges::none_of(yeses, is_meant) && std::ranges::none_of(noes, is_meant))
        return {};
    return concat("it must be true, false or a file's name; if it is that, write ./", text);
}

std::string Text::get() const {
    return objection ? accepted_text(*this)
                     : user_setting(name).value_or(std::string(default_value));
}

std::vector<std::string> List::get() const {
    return parse_list(user_setting(name).value_or(std::string(default_value)));
}

std::optional<bool> parse_flag(std::string_view text) {
    const std::string word = lower_case(trim(text));
    if (std::ranges::count(yeses, word) != 0) return true;
    if (std::ranges::count(noes, word) != 0) return false;
    return std::nullopt;
}

std::optional<std::uint64_t> parse_number(std::string_view text) {
    const std::string word = lower_case(trim(text));
    std::uint64_t count = 0;
    const auto [unit, error] = std::from_chars(word.data(), word.data() + word.size(), count);
    if (error != std::errc{}) return std::nullopt;
    const auto shift = unit_shift(trim(unit));
    if (!shift || count > UINT64_MAX >> *shift) return std::nullopt;
    return count << *shift;
}

std::vector<std::string> parse_list(std::string_view text) {
    std::vector<std::string> words;
    for (const std::string_view piece : split(text, ',')) {
        if (const std::string_view word = trim(piece); !word.empty()) words.emplace_back(word);
    }
    return words;
}

}  // namespace farside::mca
