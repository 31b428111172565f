#pragma once

#include "opal/api.hpp"

namespace farside::btl::uct {

/// Within its scope, this thread's UCX warnings and errors appear only with `btl_base_verbose`.
/// For calls whose failure we expect, or report in our own words.
class LogFilter : NonMovable {
public:
    LogFilter() noexcept;
    ~LogFilter();
};

}  // namespace farside::btl::uct
