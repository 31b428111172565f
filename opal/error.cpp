#include "opal/error.hpp"

#include <cstring>
#include <system_error>

namespace farside {

const char* describe(Status status) noexcept {
    switch (status) {
        case Status::ok: return "success";
        case Status::bad_argument: return "invalid argument";
        case Status::bad_rank: return "invalid rank";
        case Status::bad_type: return "invalid datatype";
        case Status::bad_operation: return "invalid operation for the datatype";
        case Status::truncated: return "more data than the other side holds";
        case Status::out_of_range: return "access outside the exposed memory";
        case Status::wrong_epoch: return "call not allowed in this epoch";
        case Status::bad_attach: return "memory cannot be attached or detached";
        case Status::wrong_flavor: return "call not allowed on this kind of window";
        case Status::not_shared: return "memory cannot be shared";
        case Status::no_memory: return "out of memory";
        case Status::unsupported: return "not supported";
        case Status::unreachable: return "peer unreachable";
        case Status::transport_failed: return "transport failed";
        case Status::peer_failed: return "peer failed";
    }
    return "unknown status";
}

// Out of line, so that every plugin throws and catches one and the same type.
Error::~Error() = default;

// NOLINTNEXTLINE(concurrency-mt-unsafe): only an unknown number's text is built in a buffer
const char* errno_words(int number) noexcept { return std::strerror(number); }

std::string errno_text(int number) { return std::generic_category().message(number); }

}  // namespace farside
