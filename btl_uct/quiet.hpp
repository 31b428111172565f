#pragma once

namespace farside::btl::uct {

/// Within its scope, this thread's UCX warnings and errors appear only with `btl_base_verbose`.
/// For calls whose failure we expect, or report in our own words.
class Quiet {
public:
    Quiet() noexcept;
    Quiet(const Quiet&) = delete;
    Quiet& operator=(const Quiet&) = delete;
    ~Quiet();
};

}  // namespace farside::btl::uct
