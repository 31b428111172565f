#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "opal/api.hpp"
#include "opal/text.hpp"

namespace farside {

enum class Status : std::uint8_t {
    ok,
    bad_argument,
    bad_rank,
    bad_type,
    bad_operation,  ///< a reduction that the datatype doesn't allow
    truncated,      ///< more data than the other side holds
    out_of_range,
    wrong_epoch,
    bad_attach,
    wrong_flavor,
    not_shared,  ///< a shared window's ranks are on several nodes
    no_memory,
    unsupported,
    unreachable,
    transport_failed,
    peer_failed,  // keep last: wire formats check against it
};

FARSIDE_API const char* describe(Status status) noexcept;

/// Thrown by set-up and by misused calls; `what()` says what failed, why, and what to do.
/// Transports' data paths report a Status instead. Every C entry point catches it.
class FARSIDE_API Error : public std::runtime_error {
public:
    Error(Status status, const std::string& message) : runtime_error(message), status_(status) {}
    ~Error() override;

    [[nodiscard]] Status status() const noexcept { return status_; }

private:
    Status status_;
};

/// Throws an Error made of `pieces`. Out of line, so that a check costs its caller one branch.
template <class... Pieces>
[[noreturn, gnu::cold, gnu::noinline]] void fail(Status status, Pieces... pieces) {
    throw Error(status, concat(pieces...));
}

/// The system's text for an `errno` value.
FARSIDE_API std::string errno_text(int number);
/// The same where nothing may throw. For a value that the system has set, it lives as long as the
/// process.
FARSIDE_API const char* errno_words(int number) noexcept;

}  // namespace farside
