#include "mpi/window/hints.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <vector>

#include "mca/parameter.hpp"
#include "mpi/window/memory_kinds.hpp"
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

std::optional<std::string> normalize_number(std::string_view text) {
    const std::optional<std::uint64_t> number = mca::parse_number(text);
    return number ? std::optional(concat(*number)) : std::nullopt;
}

std::optional<std::string> normalize_alignment(std::string_view text) {
    return parse_alignment(text) ? normalize_number(text) : std::nullopt;
}

/// Empty where the MPI is older than 4.1.
std::string memory_kinds_of(MPI_Comm comm) {
    static std::atomic<bool> has_kinds = true;
    MPI_Info info = MPI_INFO_NULL;
    if (!has_kinds || PMPI_Comm_get_info(comm, &info) != MPI_SUCCESS) return {};
    InfoValue room;
    const char* kinds = look_up(info, "mpi_memory_alloc_kinds", room);
    PMPI_Info_free(&info);
    int version = 0;
    int subversion = 0;
    PMPI_Get_version(&version, &subversion);
    has_kinds = kinds || version >= 4;
    return kinds ? kinds : "";
}

constexpr Hint flag(const char* key, bool fixed_at_creation) {
    return {key, "false", normalize_flag, "true or false", fixed_at_creation};
}

std::string bad_value(const Hint& hint, std::string_view text) {
    return ignoring(hint.key, text, concat("give ", hint.good_values));
}

}  // namespace

const char* look_up(MPI_Info info, const char* key, InfoValue& room) noexcept {
    int found = 0;
    if (info != MPI_INFO_NULL) PMPI_Info_get(info, key, MPI_MAX_INFO_VAL, room.data(), &found);
    return found ? room.data() : nullptr;
}

std::optional<std::size_t> parse_alignment(std::string_view text) {
    const std::optional<std::uint64_t> number = mca::parse_number(text);
    return number && std::has_single_bit(*number) && *number <= PTRDIFF_MAX / 2 ? number
                                                                                : std::nullopt;
}

std::string ignoring(std::string_view key, std::string_view text, std::string_view reason) {
    return concat("ignoring the value \"", text, "\" of the info key ", key, ": ", reason, ".");
}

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
    Hint{"mpi_accumulate_granularity", "0", normalize_number, "a number of bytes", false},
    Hint{"mpi_minimum_memory_alignment", "", normalize_alignment, "a power of two", true},
    Hint{"mpi_assert_memory_alloc_kinds", "", normalize_asserted_kinds, "", true},
};

Hints::Hints(const Lookup& lookup, MPI_Comm comm, std::string& complaints)
    : memory_kinds_(memory_kinds_of(comm)) {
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
    if (index == count || text == values_[index]) return std::nullopt;

    const Hint& hint = known[index];
    std::optional<std::string> value = hint.normalize(text);
    if (!value) return bad_value(hint, text);
    if (hint.fixed_at_creation && *value != values_[index]) {
        return ignoring(hint.key, text, "it can be set only as the window is made");
    }
    values_[index] = std::move(*value);
    return std::nullopt;
}

void Hints::for_each(const std::function<void(const char* key, const char* value)>& visit) const {
    for (std::size_t index = 0; index < count; ++index) {
        if (!values_[index].empty()) visit(known[index].key, values_[index].c_str());
    }
    const std::string kinds = !asserted_kinds().empty() ? asserted_kinds()
                              : memory_kinds_.empty()   ? supported_memory_kinds()
                                                        : memory_kinds_;
    if (!kinds.empty()) visit("mpi_memory_alloc_kinds", kinds.c_str());
    visit("farside_version", PACKAGE_VERSION);
}

std::size_t Hints::alignment() const {
    const std::string& text = values_[index_of("mpi_minimum_memory_alignment")];
    return text.empty() ? 0 : parse_alignment(text).value_or(0);
}

std::size_t Hints::index_of(std::string_view key) {
    const auto has_key = [&](const Hint& hint) { return hint.key == key; };
    return std::find_if(known.begin(), known.end(), has_key) - known.begin();
}

bool Hints::is_true(std::string_view key) const { return values_[index_of(key)] == "true"; }

}  // namespace farside::mpi
