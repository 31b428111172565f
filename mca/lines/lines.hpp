#pragma once

// Call sites as source lines. The reader of debug information is a plugin, so that a job which has
// nothing to explain never loads it.

#include "mca/component.hpp"
#include "mca/lines/stack.hpp"
#include "opal/text.hpp"

namespace farside::lines {

/// What is known of a return address. Any of it may be empty.
struct Frame {
    /// Such as "halo.c:12". One in a header is followed by the line that it was inlined at.
    std::vector<std::string> lines;
    std::string function;
    std::uint64_t offset = 0;  ///< in that
};

inline bool is_in_header(std::string_view line) {
    const std::string_view file = line.substr(0, line.rfind(':'));
    return file.ends_with(".h") || file.ends_with(".hh") || file.ends_with(".hpp") ||
           file.ends_with(".hxx");
}

class FARSIDE_API Component : public mca::Component {
public:
    /// One thread calls it at a time.
    virtual Frame describe(CallSite site) = 0;

protected:
    ~Component() = default;
};

// These are thread-safe, and slow only the first time.

/// The best that is known of a site, as printable text: "halo.c:12", "exchange+0x1c in app", or
/// "halo.c:12 (via shmem_int_p, rma_impl.h:40)".
FARSIDE_API const std::string& place_of(CallSite site);
FARSIDE_API std::string place_of(const Stack& stack);
/// Whether a return address is in the executable, and in no header or known library there.
bool is_programs_own(CallSite site);

/// "MPI_Put at halo.c:12"
inline std::string call_and_place(std::string_view call, CallSite site) {
    return concat(call, " at ", place_of(site));
}

}  // namespace farside::lines
