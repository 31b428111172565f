#pragma once

// libfabric's handles, errors and process-wide state, in Farside's terms.

#include <sys/types.h>

#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "btl_ofi/compatibility.hpp"
#include "mca/btl.hpp"
#include "opal/system.hpp"

namespace farside::btl::ofi {

struct Release {
    void operator()(fi_info* info) const noexcept { fi_freeinfo(info); }
    void operator()(auto* object) const noexcept { fi_close(&object->fid); }
};

template <class T>
using Handle = std::unique_ptr<T, Release>;

/// What an operation's context points to: room that a provider may demand (FI_CONTEXT2), and the
/// way back to whoever posted it.
struct RequestContext {
    fi_context2 for_provider{};
    class Operation* operation = nullptr;
    class ReceiveBuffer* buffer = nullptr;
};

/// The longest put that is copied as it is posted. cxi sends that much within its command.
inline constexpr std::size_t longest_inline_put = 192;

/// The most operations that ofi_rxm has in flight, over all its peers.
inline constexpr std::size_t rxm_most_in_flight = 8192;

/// `code` is positive, as in an error entry.
Failure failure_of(int code) noexcept;

/// Throws if `result`, which the library's function `call` returned, is an error.
void check(ssize_t result, std::string_view call);

/// Calls `open`, which makes an object as the library's function `call` does, and owns the object.
template <class T>
Handle<T> open_handle(std::string_view call, auto open) {
    T* object = nullptr;
    check(open(&object), call);
    return Handle<T>(object);
}

Handle<fi_info> copy_of(const fi_info& info);

/// Surrounds calls that may start a provider. Providers take their settings from the environment
/// alone, and seize signal handlers: within the scope our defaults are in the environment, and
/// after it the environment and the handlers are the application's again.
class SetupScope : NonMovable {
public:
    /// `ranks` is the size of the job, if known.
    explicit SetupScope(std::size_t ranks = 0);

private:
    std::unique_lock<std::mutex> lock_;
    SignalGuard signals_;
    std::list<TemporaryVariable> variables_;
};

}  // namespace farside::btl::ofi
