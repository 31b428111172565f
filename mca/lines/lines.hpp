#pragma once

// Call sites as source lines. The reader of debug information is a plugin, so that a job which has
// nothing to explain never loads it.

#include "mca/component.hpp"
#include "mca/lines/call_site.hpp"
#include "opal/text.hpp"

namespace farside::lines {

class FARSIDE_API Component : public mca::Component {
public:
    /// "halo.c:12", or "exchange+0x1c in app", or empty. One thread calls it at a time.
    virtual std::string describe(CallSite site) = 0;

protected:
    ~Component() = default;
};

/// The best that is known of a site, as printable text. Thread-safe, and slow only the first time.
FARSIDE_API const std::string& place_of(CallSite site);

/// "MPI_Put at halo.c:12"
inline std::string call_and_place(std::string_view call, CallSite site) {
    return concat(call, " at ", place_of(site));
}

}  // namespace farside::lines
