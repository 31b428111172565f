#include "btl_uct/log_filter.hpp"

#include <array>
#include <cstdio>

#include "btl_uct/compatibility.hpp"
#include "opal/log.hpp"

namespace farside::btl::uct {
namespace {

thread_local unsigned open_scopes = 0;

ucs_log_func_rc_t divert(const char* /*file*/, unsigned /*line*/, const char* /*function*/,
                         ucs_log_level_t level, const ucs_log_component_config_t* /*component*/,
                         const char* format, va_list arguments) noexcept {
    if (open_scopes == 0 || (level != UCS_LOG_LEVEL_ERROR && level != UCS_LOG_LEVEL_WARN)) {
        return UCS_LOG_FUNC_RC_CONTINUE;
    }
    std::array<char, 512> text{};
    if (is_verbose(Topic::btl) && std::vsnprintf(text.data(), text.size(), format, arguments) > 0) {
        write_explanation(Topic::btl, text.data());
    }
    return UCS_LOG_FUNC_RC_STOP;
}

}  // namespace

LogFilter::LogFilter() noexcept {
    // For good: the plugin is never unloaded.
    [[maybe_unused]] static const bool installed = (ucs_log_push_handler(divert), true);
    ++open_scopes;
}

LogFilter::~LogFilter() { --open_scopes; }

}  // namespace farside::btl::uct
