#pragma once

#include <cstdint>
#include <string_view>

#include "opal/api.hpp"
#include "opal/text.hpp"

namespace farside {

/// Each topic follows one of Open MPI's parameters: `btl_base_verbose` or `osc_base_verbose`.
enum class Topic : std::uint8_t { btl, osc };

/// Open MPI takes a number or a level's name; all but "none" and "error" ask for more.
FARSIDE_API int verbosity_in(const char* setting) noexcept;
FARSIDE_API void set_verbosity(Topic topic, int level) noexcept;
FARSIDE_API bool is_verbose(Topic topic) noexcept;

/// Names this process in later `explain` lines, as in "rank 0 (node1)".
FARSIDE_API void set_log_identity(std::string_view identity);

/// Writes "farside: MESSAGE" to standard error in one write, indenting any further lines.
FARSIDE_API void warn(std::string_view message) noexcept;

/// For a step that is not worth ending the job for: warns of what it throws.
template <class Step>
void attempt(Step step) noexcept {
    try {
        step();
    } catch (const std::exception& error) {
        warn(error.what());
    }
}

FARSIDE_API void write_explanation(Topic topic, std::string_view message) noexcept;

/// Tells a user who asked for verbosity why something was chosen or passed over.
template <class... Pieces>
void explain(Topic topic, const Pieces&... pieces) {
    if (is_verbose(topic)) write_explanation(topic, concat(pieces...));
}

}  // namespace farside
