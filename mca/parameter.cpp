#include "mca/parameter.hpp"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdlib>
#include <map>
#include <mutex>
#include <set>

#include "opal/error.hpp"
#include "opal/log.hpp"

namespace farside::mca {
namespace {

constexpr std::string_view environment_prefix = "OMPI_MCA_";

struct Settings {
    std::mutex mutex;
    std::map<std::string, std::string, std::less<>> from_host;
    std::set<std::string> warnings_given;
};

/// Never destroyed: a thread may still read parameters while the process exits.
Settings& settings() {
    static auto* instance = new Settings;
    return *instance;
}

void warn_once(const std::string& message) {
    const std::lock_guard lock(settings().mutex);
    if (settings().warnings_given.insert(message).second) warn(message);
}

/// Trimmed, and in lower case.
std::string normalise(std::string_view text) {
    std::string word(trim(text));
    for (char& letter : word) {
        letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    }
    return word;
}

/// The power of two that a unit such as "k", "kb" or "kib" stands for.
std::optional<unsigned> unit_shift(std::string_view unit) {
    if (unit.empty() || unit == "b") return 0;
    const std::size_t scale = std::string_view("kmgt").find(unit.front());
    unit.remove_prefix(1);
    if (scale == std::string_view::npos || !(unit.empty() || unit == "b" || unit == "ib")) {
        return std::nullopt;
    }
    return 10 * (scale + 1);
}

/// The user's value if `parse` accepts it, else the default.
template <class Parse>
auto read_value(const Parameter& parameter, std::string_view expected, Parse parse) {
    if (const auto text = user_setting(parameter.name)) {
        if (const auto value = parse(*text)) return *value;
        warn_once(concat("ignoring ", parameter.name, "=\"", *text, "\": it must be ", expected,
                         ".\nUsing the default, ", parameter.default_value, "."));
    }
    if (const auto value = parse(parameter.default_value)) return *value;
    fail(Status::bad_argument, "the default of ", parameter.name, " must be ", expected);
}

std::string describe_range(std::uint64_t min, std::uint64_t max) {
    if (max != UINT64_MAX) return concat("a number from ", min, " to ", max);
    return concat("a number", min > 0 ? concat(" of at least ", min) : "");
}

}  // namespace

bool Flag::get() const { return read_value(*this, "true or false", parse_flag); }

std::uint64_t Number::get() const {
    const std::string expected = describe_range(min, max) + " (k, m or g may follow it)";
    return read_value(*this, expected, [this](std::string_view text) {
        const auto value = parse_number(text);
        return value && *value >= min && *value <= max ? value : std::nullopt;
    });
}

std::string Text::get() const { return user_setting(name).value_or(std::string(default_value)); }

std::vector<std::string> List::get() const {
    return parse_list(user_setting(name).value_or(std::string(default_value)));
}

void set_parameter(std::string_view name, std::optional<std::string_view> value) {
    const std::lock_guard lock(settings().mutex);
    if (value) {
        settings().from_host[std::string(name)] = *value;
    } else {
        settings().from_host.erase(std::string(name));
    }
}

std::optional<std::string> user_setting(std::string_view name) {
    const std::lock_guard lock(settings().mutex);
    const auto found = settings().from_host.find(name);
    if (found != settings().from_host.end()) return found->second;
    if (const char* value = std::getenv(concat(environment_prefix, name).c_str())) return value;
    return std::nullopt;
}

void warn_of_unknown_parameters(std::string_view prefix, Parameters known) {
    const std::string start = concat(environment_prefix, prefix);
    for (char** entry = environ; entry && *entry; ++entry) {
        std::string_view name = *entry;
        if (!name.starts_with(start)) continue;
        name = name.substr(0, name.find('=')).substr(environment_prefix.size());
        const auto matches = [name](const Parameter* parameter) { return parameter->name == name; };
        if (std::none_of(known.begin(), known.end(), matches)) {
            warn_once(concat("ignoring ", name,
                             ": there is no such parameter. farside-info lists those there are."));
        }
    }
}

std::optional<bool> parse_flag(std::string_view text) {
    const std::string word = normalise(text);
    for (const char* yes : {"true", "yes", "on", "1", "enabled", "t", "y"}) {
        if (word == yes) return true;
    }
    for (const char* no : {"false", "no", "off", "0", "disabled", "f", "n"}) {
        if (word == no) return false;
    }
    return std::nullopt;
}

std::optional<std::uint64_t> parse_number(std::string_view text) {
    const std::string word = normalise(text);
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
