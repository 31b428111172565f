// A window's info. Subscribing one window to all keys costs more than the rest of making it, so all
// windows borrow one table of subscriptions, and share the default values until theirs differ.

#include <ompi_config.h>
//
#include <ompi/win/win.h>
// Open MPI's configuration comes before its other headers.
#include <ompi/win/win.h>

#include "openmpi/osc/entries.h"
#include "openmpi/osc/internals.h"

static opal_infosubscriber_t* subscriptions;
static opal_info_t* defaults;

static void unshare_info(opal_infosubscriber_t* window) {
    if (window->s_info != defaults) return;
    OBJ_RELEASE(window->s_info);
    window->s_info = OBJ_NEW(opal_info_t);
    opal_info_dup(defaults, &window->s_info);
}

/// Open MPI stores the result in the window's info; null removes the key.
static char* judge_hint(opal_infosubscriber_t* window, char* key, char* value) {
    if (window == subscriptions) return value;
    unshare_info(window);
    return farside_window_takes_hint((MPI_Win)window, key, value) ? value : NULL;
}

void farside_hint_declare(const char* key, const char* default_value) {
    if (!subscriptions) {
        subscriptions = OBJ_NEW(opal_infosubscriber_t);
        subscriptions->s_info = NULL;
        defaults = OBJ_NEW(opal_info_t);
    }
    opal_infosubscribe_subscribe(subscriptions, (char*)key, (char*)default_value, judge_hint);
    opal_info_set(defaults, key, default_value);
}

void farside_hints_forget(void) {
    if (!subscriptions) return;
    OBJ_RELEASE(subscriptions);
    OBJ_RELEASE(defaults);
}

void farside_info_lend(MPI_Win win, opal_hash_table_t* own_table) {
    *own_table = win->super.s_subscriber_table;
    win->super.s_subscriber_table = subscriptions->s_subscriber_table;
    // MPI_Win_get_info should give the hints in use, not all that the program offered.
    OBJ_RELEASE(win->super.s_info);
    OBJ_RETAIN(defaults);
    win->super.s_info = defaults;
}

void farside_info_take_back(MPI_Win win, const opal_hash_table_t* own_table) {
    win->super.s_subscriber_table = *own_table;
    OBJ_RELEASE(win->super.s_info);
    win->super.s_info = NULL;  // Open MPI would release a shared one twice
}

void farside_window_publish_hint(MPI_Win win, const char* key, const char* value) {
    unshare_info(&win->super);
    opal_info_set(win->super.s_info, key, value);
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
