#include "pmpi/host/shadows.hpp"

#include <atomic>
#include <mutex>

#include "mpi/entries/stock.hpp"
#include "mpi/errors.hpp"
#include "mpi/host.hpp"

namespace farside::pmpi {
namespace {

std::mutex shadow_mutex;  // making one is a collective call
std::atomic<int> shadows = 0;
thread_local bool is_making_shadow = false;

/// In MPICH's family each takes a context id, of which there may be 2,048, and a window that finds
/// none crashes. A communicator fails cleanly.
bool has_room_for_shadow([[maybe_unused]] MPI_Comm alone) {
#ifndef OPEN_MPI
    MPI_Comm trial = MPI_COMM_NULL;
    if (shadows > 64)
        return PMPI_Comm_dup(alone, &trial) == MPI_SUCCESS && PMPI_Comm_free(&trial) == MPI_SUCCESS;
#endif
    return true;
}

}  // namespace

MPI_Win make_shadow() {
    MPI_Comm alone = mpi::host::quiet_communicator();
    const std::lock_guard guard(shadow_mutex);
    MPI_Win shadow = MPI_WIN_NULL;
    void* base = nullptr;
    is_making_shadow = true;
    const bool is_made = has_room_for_shadow(alone) && mpi::call_stock<"PMPI_Win_allocate">(
                                                           MPI_Aint{0}, 1, MPI_Info(MPI_INFO_NULL),
                                                           alone, &base, &shadow) == MPI_SUCCESS;
    is_making_shadow = false;
    if (!is_made) {
        mpi::refuse(MPI_ERR_NO_MEM, "the MPI has no handle for it, with ", shadows.load(),
                    " windows open. Free some.");
    }
    ++shadows;
    return shadow;
}

#ifdef OPEN_MPI
int select_component(MPI_Win win, void** base, std::size_t size, std::ptrdiff_t displacement_unit,
                     MPI_Comm comm, void* sixth, void* seventh, void* eighth) {
    /// An osc component, as Open MPI 4 and 5 lay it out.
    struct Component {
        std::array<std::byte, 264> version_and_data;
        void *init, *query;
        int (*select)(MPI_Win, void**, std::size_t, int, MPI_Comm, MPI_Info, int flavor,
                      void* model);
    };
    static const auto* const sm = mpi::stock<const Component>("mca_osc_sm_component");
    static const char series = [] {
        std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
        int length = 0;
        PMPI_Get_library_version(text.data(), &length);
        constexpr std::string_view lead = "Open MPI v";
        return std::string_view(text.data()).starts_with(lead) ? text[lead.size()] : '?';
    }();
    if (is_making_shadow && sm && (series == '4' || series == '5')) {
        return sm->select(win, base, 0, 1, comm, MPI_INFO_NULL, MPI_WIN_FLAVOR_ALLOCATE,
                          series == '4' ? eighth : seventh);
    }
    return mpi::call_stock<"ompi_osc_base_select">(win, base, size, displacement_unit, comm, sixth,
                                                   seventh, eighth);
}
#endif

int free_shadow(MPI_Win shadow) {
    const int code = mpi::call_stock<"PMPI_Win_free">(&shadow);
    if (code == MPI_SUCCESS) --shadows;
    return code;
}

}  // namespace farside::pmpi
