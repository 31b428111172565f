#include <ompi_config.h>
// Open MPI's configuration comes before its other headers.
#include <ompi/win/win.h>

#include "openmpi/osc/entries.h"
#include "openmpi/osc/internals.h"

/// Open MPI stores the result in the window's info; null removes the key.
static char* judge_hint(opal_infosubscriber_t* window, char* key, char* value) {
    return farside_window_takes_hint((MPI_Win)window, key, value) ? value : NULL;
}

void farside_window_subscribe(MPI_Win win, const char* key, const char* value) {
    opal_infosubscribe_subscribe(&win->super, (char*)key, (char*)value, judge_hint);
}

bool farside_info_get(struct opal_info_t* info, const char* key, char* value) {
    int found = 0;
    if (info) opal_info_get(info, key, MPI_MAX_INFO_VAL, value, &found);
    return found;
}
