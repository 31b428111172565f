// A window's table, which Open MPI's bindings call. Under `farside` the front goes around those, to
// mpi/entries, since they take as long as a put by load and store and refuse some correct calls.

#include "mpi/calls/adapter.hpp"
#include "mpi/calls/direct.hpp"
#include "openmpi/osc/window.hpp"

namespace farside::openmpi {
namespace {

template <class Signature, auto Call, auto Attempt>
struct InTable;

template <auto Call, auto Attempt, class... Arguments>
struct InTable<int(Arguments...), Call, Attempt> {
    using Adapted = mpi::Adapter<int(Arguments...), Call, Attempt>;

    static int call(Arguments... arguments) {
        Window& window = Window::of(Adapted::handle(arguments...));
        return Adapted::attempt(window, arguments...) ? MPI_SUCCESS
                                                      : Adapted::in_full(window, arguments...);
    }
};

}  // namespace
}  // namespace farside::openmpi

#define TABLE_ENTRY(entry, name, attempt)                                     \
    decltype(farside_##entry) farside_##entry =                               \
        farside::openmpi::InTable<decltype(PMPI_##name), farside::mpi::entry, \
                                  farside::mpi::attempt>::call;
FARSIDE_OSC_CALLS(TABLE_ENTRY)
#undef TABLE_ENTRY
