#include "mpi/window/hints.hpp"

#include <algorithm>
#include <cctype>
#include <mutex>
#include <vector>

#include "mca/parameter.hpp"
#include "opal/text.hpp"

namespace farside::mpi {
namespace {

std::vector<std::string> lower_case_words(std::string_view text) {
    return mca::parse_list(lower_case(text));
}

std::optional<std::string> normalize_flag(std::string_view text) {
    const std::optional<bool> flag = mca::parse_flag(text);
    if (!flag) return std::nullopt;
    return *flag ? "true" : "false";
}

std::optional<std::string> normalize_ordering(std::string_view text) {
    std::vector<std::string> words = lower_case_words(text);
    if (words.size() == 1 && words[0] == "none") return "none";

    std::string ordering;
    for (const char* order : {"rar", "raw", "war", "waw"}) {
        if (std::erase(words, order) > 0) ordering += concat(ordering.empty() ? "" : ",", order);
    }
    if (ordering.empty() || !words.empty()) return std::nullopt;
    return ordering;
}

std::optional<std::string> normalize_operations(std::string_view text) {
    const std::vector<std::string> words = lower_case_words(text);
    if (words.size() != 1 || (words[0] != "same_op" && words[0] != "same_op_no_op")) {
        return std::nullopt;
    }
    return words[0];
}

constexpr Hint flag(const char* key, bool fixed_at_creation) {
    return {key, "false", normalize_flag, "true or false", fixed_at_creation};
}

std::string ignoring(const Hint& hint, std::string_view text, std::string_view reason) {
    return concat("ignoring the value \"", text, "\" of the info key ", hint.key, ": ", reason,
                  ".");
}

std::string bad_value(const Hint& hint, std::string_view text) {
    return ignoring(hint, text, concat("give ", hint.good_values));
}

}  // namespace

const std::array<Hint, Hints::count> Hints::known{
    flag("no_locks", false),
    Hint{"accumulate_ordering", "rar,raw,war,waw", normalize_ordering,
         "none, or some of rar, raw, war and waw with commas between", false},
    Hint{"accumulate_ops", "same_op_no_op", normalize_operations, "same_op or same_op_no_op",
         false},
    flag("same_size", false),
    flag("same_disp_unit", false),
    flag("alloc_shared_noncontig", false),
    flag("acc_single_intrinsic", true),
};

Hints::Hints(const Lookup& lookup, std::string& complaints) {
    for (std::size_t i = 0; i < count; ++i) {
        const Hint& hint = known[i];
        values_[i] = hint.default_value;
        const char* text = lookup(hint.key);
        if (!text) continue;
        if (std::optional<std::string> value = hint.normalize(text)) {
            values_[i] = std::move(*value);
        } else {
            complaints += concat(complaints.empty() ? "" : "\n", bad_value(hint, text));
        }
    }
}

std::optional<std::string> Hints::change(std::string_view key, std::string_view text) {
    const std::size_t index = index_of(key);
    if (text == values_.at(index)) return std::nullopt;

    const Hint& hint = known[index];
    std::optional<std::string> value = hint.normalize(text);
    if (!value) return bad_value(hint, text);
    if (hint.fixed_at_creation && *value != values_[index]) {
        return ignoring(hint, text, "it can be set only as the window is made");
    }
    values_[index] = std::move(*value);
    return std::nullopt;
}

std::size_t Hints::index_of(std::string_view key) {
    const auto has_key = [&](const Hint& hint) { return hint.key == key; };
    return std::find_if(known.begin(), known.end(), has_key) - known.begin();
}

bool Hints::is_true(std::string_view key) const { return values_[index_of(key)] == "true"; }

}  // namespace farside::mpi
