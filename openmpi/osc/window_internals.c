#include <ompi_config.h>
// Open MPI's configuration comes before its other headers.
#include <ompi/errhandler/errhandler.h>
#include <ompi/info/info.h>
#include <ompi/win/win.h>

#include "openmpi/osc/entries.h"
#include "openmpi/osc/internals.h"

_Static_assert(sizeof(ompi_osc_base_module_t) <= FARSIDE_MODULE_SIZE, "a window has room for it");

const size_t farside_table_offset = offsetof(ompi_win_t, w_osc_module);

void farside_module_install(MPI_Win win, void* room) {
    win->w_osc_module = room;
    if (!room) return;
#define FILL(entry, call, attempt) .osc_##entry = farside_##entry,
    *win->w_osc_module = (ompi_osc_base_module_t){.osc_win_shared_query = farside_shared_query,
                                                  .osc_win_attach = farside_attach,
                                                  .osc_win_detach = farside_detach,
                                                  .osc_free = farside_window_free,
                                                  FARSIDE_OSC_CALLS(FILL)};
}

static int make(int flavor, void* base, size_t size, int displacement_unit, MPI_Info info,
                MPI_Comm comm, MPI_Win* win) {
    switch (flavor) {
        case MPI_WIN_FLAVOR_CREATE:
            return ompi_win_create(base, size, displacement_unit, comm, &info->super, win);
        case MPI_WIN_FLAVOR_ALLOCATE:
            return ompi_win_allocate(size, displacement_unit, &info->super, comm, base, win);
        case MPI_WIN_FLAVOR_SHARED:
            return ompi_win_allocate_shared(size, displacement_unit, &info->super, comm, base, win);
        default: return ompi_win_create_dynamic(&info->super, comm, win);
    }
}

int farside_window_make(int flavor, void* base, size_t size, int displacement_unit, MPI_Info info,
                        MPI_Comm comm, MPI_Win* win) {
    const int code = make(flavor, base, size, displacement_unit, info, comm, win);
    // Open MPI's own codes are negative.
    return code == OMPI_ERR_RMA_SHARED ? MPI_ERR_RMA_SHARED : code < 0 ? MPI_ERR_WIN : code;
}

int farside_window_raise(MPI_Win win, int error_class, const char* call) {
    OMPI_ERRHANDLER_RETURN(error_class, win, error_class, call);
}

MPI_Group farside_window_group(MPI_Win win) { return win->w_group; }
