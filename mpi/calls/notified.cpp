#include "mpi/calls/notified.h"

#include "mpi/calls/adapter.hpp"
#include "mpi/calls/direct.hpp"
#include "mpi/include/farside/notify.h"
#include "mpi/window/table.hpp"

namespace farside::mpi {
namespace {

template <auto Call>
constexpr auto attempt_at = no_attempt;
template <>
constexpr auto attempt_at<put_notify> = try_put_notify;

template <class Signature, auto Call, class... Arguments>
int notified(Arguments... arguments) {
    using Adapted = Adapter<Signature, Call, attempt_at<Call>>;
    Window* window = window_table::find(Adapted::handle(arguments...));
    if (!window) return FARSIDE_FOREIGN_WINDOW;
    if (Adapted::attempt(*window, arguments...)) return MPI_SUCCESS;
    const int code = Adapted::in_full(*window, arguments...);
    if (code != MPI_SUCCESS) PMPI_Win_call_errhandler(window->handle(), code);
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
