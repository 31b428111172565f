#pragma once

#include <mpi.h>

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace farside::mpi {

using InfoValue = std::array<char, MPI_MAX_INFO_VAL + 1>;
/// What `info` has for `key`, kept in `room`; null if nothing.
const char* look_up(MPI_Info info, const char* key, InfoValue& room) noexcept;
/// Nothing unless it is a power of two.
std::optional<std::size_t> parse_alignment(std::string_view text);
/// A complaint about an info value.
std::string ignoring(std::string_view key, std::string_view text, std::string_view reason);

/// An info key that windows understand.
struct Hint {
    const char* key;
    const char* default_value;  ///< empty if it is reported only once it has been set
    /// The standard's spelling of a value as people type it; nothing for a bad one.
    std::optional<std::string> (*normalize)(std::string_view text);
    const char* good_values;
    bool fixed_at_creation;
};

/// A window's value for each Hint.
class Hints {
public:
    static constexpr std::size_t count = 10;
    static const std::array<Hint, count> known;
    /// What the program's info has for a key; null if nothing.
    using Lookup = std::function<const char*(const char* key)>;

    /// Leaves the default in place of a bad value, and adds a line to `complaints`.
    Hints(const Lookup& lookup, MPI_Comm comm, std::string& complaints);

    /// As MPI_Win_set_info. Returns why the value was ignored, if it was.
    std::optional<std::string> change(std::string_view key, std::string_view text);

    /// Calls `visit(key, value)` with all that MPI_Win_get_info gives.
    void for_each(const std::function<void(const char* key, const char* value)>& visit) const;

    /// 0 if none was asked for.
    [[nodiscard]] std::size_t alignment() const;
    [[nodiscard]] bool no_locks() const { return is_true("no_locks"); }
    [[nodiscard]] bool noncontiguous() const { return is_true("alloc_shared_noncontig"); }
    [[nodiscard]] bool single_intrinsic() const { return is_true("acc_single_intrinsic"); }
    /// Empty if the program has asserted none that are known.
    [[nodiscard]] const std::string& asserted_kinds() const {
        return values_[index_of("mpi_assert_memory_alloc_kinds")];
    }

private:
    static std::size_t index_of(std::string_view key);
    [[nodiscard]] bool is_true(std::string_view key) const;

    std::array<std::string, count> values_;
    std::string memory_kinds_;  ///< as the communicator has them
};

}  // namespace farside::mpi
