// The calls that only this host takes.

#include "mpi/entries/entries.hpp"

#include <tuple>

#include "mpi/calls/direct.hpp"
#include "mpi/entries/stock.hpp"
#include "pmpi/host/attributes.hpp"
#include "pmpi/host/life.hpp"
#include "pmpi/host/request_errors.hpp"
#include "pmpi/host/shadows.hpp"

namespace farside::pmpi {
namespace {

/// One of the Wait and Test family, whose statuses come last. `Counted` is the place of the
/// argument that gives their number, if there may be several.
template <mpi::Name Call, int Counted, class... Arguments>
int complete_requests(Arguments... arguments) {
    const std::tuple all{arguments...};
    const int* count = nullptr;
    if constexpr (Counted == 0) count = &std::get<0>(all);
    if constexpr (Counted > 0) count = std::get<Counted>(all);
    return completing([&] { return mpi::call_stock<Call>(arguments...); },
                      std::get<sizeof...(Arguments) - 1>(all), count);
}

int wait_for_request(MPI_Request* request, MPI_Status* status) {
    if (mpi::try_wait(request, status)) return MPI_SUCCESS;
    return complete_requests<"PMPI_Wait", -1>(request, status);
}

}  // namespace
}  // namespace farside::pmpi

#define COMPLETE(name, counted) \
    Entry(#name, static_cast<decltype(name)*>(complete_requests<#name, counted>))

std::span<const farside::mpi::Entry> farside::mpi::host::entries() {
    using namespace pmpi;
    static const std::array all{
        Entry("PMPI_Init", init),
        Entry("PMPI_Init_thread", init_thread),
        Entry("PMPI_Finalize", finalize),
        Entry("PMPI_Session_init", session_init),
        Entry("PMPI_Session_finalize", session_finalize),
        Entry("PMPI_Win_get_attr", get_attribute),
#ifdef OPEN_MPI
        Entry("ompi_osc_base_select", select_component),
        Entry("pmpi_win_get_attr", get_fortran_attribute),
        Entry("pmpi_win_get_attr_", get_fortran_attribute),
        Entry("pmpi_win_get_attr__", get_fortran_attribute),
        Entry("PMPI_WIN_GET_ATTR", get_fortran_attribute),
#else
        Entry("MPII_Win_get_attr", get_fortran_attribute),
#endif
        Entry("PMPI_Wait", wait_for_request),
        COMPLETE(PMPI_Test, -1),
        COMPLETE(PMPI_Waitany, -1),
        COMPLETE(PMPI_Testany, -1),
        COMPLETE(PMPI_Waitall, 0),
        COMPLETE(PMPI_Testall, 0),
        COMPLETE(PMPI_Waitsome, 2),
        COMPLETE(PMPI_Testsome, 2),
    };
    return all;
}

#undef COMPLETE
