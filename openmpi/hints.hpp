#pragma once

#include <mpi.h>

#include <array>
#include <optional>
#include <string>
#include <string_view>

struct opal_info_t;

namespace farside::openmpi {

/// An info key that windows understand.
struct Hint {
    const char* key;
    const char* default_value;
    /// The standard's spelling of a value as people type it; nothing for a bad one.
    std::optional<std::string> (*normalize)(std::string_view text);
    const char* good_values;
    bool fixed_at_creation;
};

/// A window's value for each Hint.
class Hints {
public:
    /// Leaves the default in place of a bad value, and adds a line to `complaints`.
    Hints(opal_info_t* info, std::string& complaints);

    /// As MPI_Win_set_info. Returns why the value was ignored, if it was.
    std::optional<std::string> change(std::string_view key, std::string_view text);

    /// Tells Open MPI of the keys and their defaults, once. Thread-safe.
    static void declare();
    /// Has MPI_Win_get_info give these values, on a window that has the defaults.
    void publish(MPI_Win win) const;

    [[nodiscard]] bool no_locks() const { return is_true("no_locks"); }
    [[nodiscard]] bool noncontiguous() const { return is_true("alloc_shared_noncontig"); }
    [[nodiscard]] bool single_intrinsic() const { return is_true("acc_single_intrinsic"); }

private:
    static constexpr std::size_t count = 7;
    static const std::array<Hint, count> known;

    static std::size_t index_of(std::string_view key);
    [[nodiscard]] bool is_true(std::string_view key) const;

    std::array<std::string, count> values_;
};

}  // namespace farside::openmpi
