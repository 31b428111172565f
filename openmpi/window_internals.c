#include <ompi_config.h>
// Open MPI's configuration comes before its other headers.
#include <ompi/win/win.h>
#include <stdlib.h>

#include "openmpi/entries.h"
#include "openmpi/internals.h"

struct module {
    struct farside_module_head head;
    ompi_osc_base_module_t table;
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

    // MPI_Win_get_info should give the hints in use, not all that the program offered.
    opal_list_item_t* entry = NULL;
    while ((entry = opal_list_remove_first(&win->super.s_info->super))) OBJ_RELEASE(entry);
    return &module->head;
}

void farside_module_remove(MPI_Win win) {
    free((char*)win->w_osc_module - offsetof(struct module, table));
    win->w_osc_module = NULL;
    win->w_flags &= ~FARSIDE_WINDOW_FLAG;
}

MPI_Group farside_window_group(MPI_Win win) { return win->w_group; }

bool farside_window_errors_are_fatal(MPI_Win win) {
    return win->error_handler == MPI_ERRORS_ARE_FATAL;
}

static char* judge_hint(opal_infosubscriber_t* window, char* key, char* value) {
    return farside_window_takes_hint((MPI_Win)window, key, value) ? value : NULL;
}

void farside_window_publish_hint(MPI_Win win, const char* key, const char* value) {
    opal_infosubscribe_subscribe(&win->super, (char*)key, (char*)value, judge_hint);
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

bool farside_info_get(struct opal_info_t* info, const char* key, char* value) {
    int found = 0;
    if (info) opal_info_get(info, key, MPI_MAX_INFO_VAL, value, &found);
    return found;
}

static mca_base_var_enum_vfs_fn_t parse_strictly;

static int parse_leniently(mca_base_var_enum_t* spellings, const char* text, int* value) {
    if (parse_strictly(spellings, text, value) != OPAL_SUCCESS) {
        *value = OMPI_WIN_ACCUMULATE_OPS_SAME_OP_NO_OP;
    }
    return OPAL_SUCCESS;
}

void farside_tolerate_bad_accumulate_ops(void) {
    parse_strictly = ompi_win_accumulate_ops->value_from_string;
    ompi_win_accumulate_ops->value_from_string = parse_leniently;
}
