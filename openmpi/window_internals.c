#include <ompi_config.h>
// Open MPI's configuration comes before its other headers.
#include <ompi/win/win.h>
#include <stdlib.h>

#include "openmpi/entries.h"
#include "openmpi/info_internals.h"
#include "openmpi/internals.h"

struct module {
    struct farside_module_head head;
    ompi_osc_base_module_t table;
    opal_hash_table_t own_subscriptions;
};
_Static_assert(offsetof(struct module, table) == sizeof(struct farside_module_head),
               "the head is found by stepping back from the table");

static const struct module new_module = {
    .head = {.notify = &farside_notify_table},
    .table =
        {
            .osc_win_shared_query = farside_shared_query,
            .osc_win_attach = farside_attach,
            .osc_win_detach = farside_detach,
            .osc_free = farside_window_free,
            .osc_put = farside_put,
            .osc_get = farside_get,
            .osc_accumulate = farside_accumulate,
            .osc_compare_and_swap = farside_compare_and_swap,
            .osc_fetch_and_op = farside_fetch_and_op,
            .osc_get_accumulate = farside_get_accumulate,
            .osc_rput = farside_rput,
            .osc_rget = farside_rget,
            .osc_raccumulate = farside_raccumulate,
            .osc_rget_accumulate = farside_rget_accumulate,
            .osc_fence = farside_fence,
            .osc_start = farside_start,
            .osc_complete = farside_complete,
            .osc_post = farside_post,
            .osc_wait = farside_wait,
            .osc_test = farside_test,
            .osc_lock = farside_lock,
            .osc_unlock = farside_unlock,
            .osc_lock_all = farside_lock_all,
            .osc_unlock_all = farside_unlock_all,
            .osc_sync = farside_sync,
            .osc_flush = farside_flush,
            .osc_flush_all = farside_flush_all,
            .osc_flush_local = farside_flush_local,
            .osc_flush_local_all = farside_flush_local_all,
        },
};

const size_t farside_table_offset = offsetof(ompi_win_t, w_osc_module);

struct farside_module_head* farside_module_install(MPI_Win win) {
    struct module* module = malloc(sizeof *module);
    if (!module) return NULL;
    *module = new_module;
    win->w_osc_module = &module->table;
    win->w_flags |= FARSIDE_WINDOW_FLAG;
    farside_info_lend(win, &module->own_subscriptions);
    return &module->head;
}

void farside_module_remove(MPI_Win win) {
    struct module* module = (struct module*)((struct farside_module_head*)win->w_osc_module - 1);
    farside_info_take_back(win, &module->own_subscriptions);
    free(module);
    win->w_osc_module = NULL;
    win->w_flags &= ~FARSIDE_WINDOW_FLAG;
}

MPI_Group farside_window_group(MPI_Win win) { return win->w_group; }

bool farside_window_errors_are_fatal(MPI_Win win) {
    return win->error_handler == MPI_ERRORS_ARE_FATAL;
}

int farside_window_survive_free(MPI_Win win) {
    OBJ_RETAIN(win->super.s_info);
    const int fortran_handle = win->w_f_to_c_index;
    win->w_f_to_c_index = -1;
    return fortran_handle;
}

void farside_window_restore_handle(MPI_Win win, int fortran_handle) {
    win->w_f_to_c_index = fortran_handle;
}
