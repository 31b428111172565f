#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "opal/api.hpp"

namespace farside::mca {

/// A setting that users give as any MCA parameter. Each component declares its own once, as
/// constants in its `parameters.hpp`, which includes no network library: tools and the host list
/// them without loading the component.
struct Parameter {
    std::string_view name;           ///< in full, as in "btl_ofi_provider_include"
    std::string_view default_value;  ///< as a user would type it
    std::string_view help;
    /// Why `text` won't do, or empty if it will. Null for a kind that takes anything.
    std::string (*objection)(const Parameter& self, std::string_view text) = nullptr;
};

/// The last member of a kind of parameter, which gives its base the kind's `objection_to`.
template <class Kind>
struct Validated {
    constexpr explicit Validated(Parameter& base) noexcept {
        base.objection = [](const Parameter& self, std::string_view text) {
            return static_cast<const Kind&>(self).objection_to(text);
        };
    }
};

// Reading takes user_setting(), or else the default. A bad value earns one warning that names it,
// and gives the default. Reading is slow and thread-safe: do it at set-up.

/// true, yes, on, 1 and their opposites, in any case.
struct FARSIDE_API Flag : Parameter {
    [[nodiscard]] bool get() const;
    [[nodiscard]] std::string objection_to(std::string_view text) const;
    Validated<Flag> judged{*this};
};

/// A count or a size: 65536, 64k, 64K, 64KiB, 1m, 2g.
struct FARSIDE_API Number : Parameter {
    std::uint64_t min = 0;
    std::uint64_t max = UINT64_MAX;
    [[nodiscard]] std::uint64_t get() const;
    [[nodiscard]] std::string objection_to(std::string_view text) const;
    Validated<Number> judged{*this};
};

/// Whole seconds: 600, 600s, 10m, 10 min, 1.5h, 1d.
struct FARSIDE_API Duration : Parameter {
    std::chrono::seconds min{};
    [[nodiscard]] std::chrono::seconds get() const;
    [[nodiscard]] std::string objection_to(std::string_view text) const;
    Validated<Duration> judged{*this};
};

/// A flag, or else the name of a file to write.
struct FARSIDE_API Output : Parameter {
    struct Value {
        bool wanted = false;
        std::string file;  ///< empty for standard error
    };
    [[nodiscard]] Value get() const;
    [[nodiscard]] std::string objection_to(std::string_view text) const;
    Validated<Output> judged{*this};
};

struct FARSIDE_API Text : Parameter {
    [[nodiscard]] std::string get() const;
};

/// Words between commas; spaces around them don't count.
struct FARSIDE_API List : Parameter {
    [[nodiscard]] std::vector<std::string> get() const;
};

using Parameters = std::span<const Parameter* const>;

/// Overrides every other source: for tools and tests. No value removes the override.
FARSIDE_API void set_parameter(std::string_view name, std::optional<std::string_view> value);

/// What the user set `name` to, if anything, without surrounding spaces and quotes or a comment.
/// It needn't be one of ours ("btl_tcp_if_include"). The first of these counts, in capitals too:
/// set_parameter(), OMPI_MCA_<name>, FARSIDE_MCA_<name>, and the files that the host has read.
FARSIDE_API std::optional<std::string> user_setting(std::string_view name);

/// Warns of each parameter that the user set which starts with `prefix` and is not in `known`.
FARSIDE_API void warn_of_unknown_parameters(std::string_view prefix, Parameters known);

// The same spellings, for info values.
FARSIDE_API std::optional<bool> parse_flag(std::string_view text);
FARSIDE_API std::optional<std::uint64_t> parse_number(std::string_view text);
FARSIDE_API std::vector<std::string> parse_list(std::string_view text);

}  // namespace farside::mca
