#include <ompi_config.h>
// Open MPI's configuration comes before its other headers.
#include <ompi/errhandler/errhandler.h>
#include <ompi/win/win.h>
#include <stdlib.h>

#include "openmpi/osc/entries.h"
#include "openmpi/osc/internals.h"

/// A bit of the window's flags that Open MPI leaves unused.
enum { OURS = 0x8000 };

struct module {
    ompi_osc_base_module_t table;
    opal_hash_table_t own_subscriptions;
};
_Static_assert(sizeof(struct module) <= FARSIDE_MODULE_SIZE, "a window has room for its module");

const size_t farside_table_offset = offsetof(ompi_win_t, w_osc_module);
const size_t farside_put_offset = offsetof(ompi_osc_base_module_t, osc_put);

void farside_module_install(MPI_Win win, void* room) {
    struct module* module = room;
#define FILL(entry, call, attempt) .osc_##entry = farside_##entry,
    module->table = (ompi_osc_base_module_t){.osc_win_shared_query = farside_shared_query,
                                             .osc_win_attach = farside_attach,
                                             .osc_win_detach = farside_detach,
                                             .osc_free = farside_window_free,
                                             FARSIDE_OSC_CALLS(FILL)};
    win->w_osc_module = &module->table;
    win->w_flags |= OURS;
    farside_info_lend(win, &module->own_subscriptions);
}

void farside_module_remove(MPI_Win win) {
    farside_info_take_back(win, &((struct module*)win->w_osc_module)->own_subscriptions);
    win->w_osc_module = NULL;
    win->w_flags &= ~OURS;
}

bool farside_window_is_ours(MPI_Win win) { return !ompi_win_invalid(win) && (win->w_flags & OURS); }

int farside_window_raise(MPI_Win win, int error_class, const char* call) {
    OMPI_ERRHANDLER_RETURN(error_class, win, error_class, call);
}

MPI_Group farside_window_group(MPI_Win win) { return win->w_group; }

int farside_window_survive_free(MPI_Win win) {
    OBJ_RETAIN(win->super.s_info);
    const int fortran_handle = win->w_f_to_c_index;
    win->w_f_to_c_index = -1;
    return fortran_handle;
}

void farside_window_restore_handle(MPI_Win win, int fortran_handle) {
    win->w_f_to_c_index = fortran_handle;
}
