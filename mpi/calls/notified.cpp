#include "mpi/calls/notified.h"

#include "mpi/calls/entry.hpp"
#include "mpi/include/farside/notify.h"

namespace farside::mpi {
namespace {

template <class Signature, auto Call, class... Arguments>
int notified(Arguments... arguments) {
    using Adapter = Entry<Signature, Call>;
    Window* window = host::find_window(Adapter::handle(arguments...));
    if (!window) return FARSIDE_FOREIGN_WINDOW;
    const int code = Adapter::call(*window, arguments...);
    // No binding of the MPI's stands in front of this call.
    if (code != MPI_SUCCESS && host::raises_errors)
        PMPI_Win_call_errhandler(window->handle(), code);
    return code;
}

}  // namespace

extern "C" FARSIDE_API void* farside_notified_call(const char* name) {
#define X(theirs, ours, ...)               \
    if (std::string_view(name) == #theirs) \
        return reinterpret_cast<void*>(    \
            static_cast<decltype(theirs)*>(notified<decltype(theirs), ours>));
    FARSIDE_NOTIFIED_CALLS(X)
#undef X
    return nullptr;
}

}  // namespace farside::mpi
