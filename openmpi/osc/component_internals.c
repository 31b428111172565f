// The osc component as Open MPI sees it.

#include <ompi_config.h>
// Open MPI's configuration comes before its other headers.
#include <ompi/constants.h>
#include <ompi/mca/hook/base/base.h>
#include <ompi/mca/osc/base/base.h>
#include <ompi/mca/osc/osc.h>
#include <opal/mca/base/mca_base_pvar.h>

#include "openmpi/osc/entries.h"
#include "openmpi/osc/internals.h"

static int priority;
static bool was_asked, was_chosen;
static _Thread_local bool stands_aside;

static void after_mpi_init(int argc, char** argv, int requested, int* provided) {
    (void)argc, (void)argv, (void)requested, (void)provided;
    farside_component_ready();
}

static ompi_hook_base_component_t hooks = {.hookm_mpi_init_bottom = after_mpi_init};

static int register_component(void) {
    farside_component_register();
    return OMPI_SUCCESS;
}

static int init(bool progress_threads, bool mpi_threads) {
    priority = farside_component_init(progress_threads || mpi_threads);
    return ompi_hook_base_register_callbacks(&hooks);
}

static int finalize(void) {
    farside_component_finalize(was_asked && !was_chosen);
    return ompi_hook_base_deregister_callbacks(&hooks);
}

/// Only making a window shows whether Farside can serve it.
static int query(MPI_Win win, void** base, size_t size, int displacement_unit, MPI_Comm comm,
                 struct opal_info_t* info, int flavor) {
    (void)win, (void)base, (void)size, (void)displacement_unit, (void)comm, (void)info,
        (void)flavor;
    __atomic_store_n(&was_asked, true, __ATOMIC_RELAXED);
    return stands_aside ? -1 : priority;
}

static int select_component(MPI_Win win, void** base, size_t size, int displacement_unit,
                            MPI_Comm comm, struct opal_info_t* info, int flavor, int* model) {
    __atomic_store_n(&was_chosen, true, __ATOMIC_RELAXED);
    *model = MPI_WIN_UNIFIED;
    int code = farside_window_create(win, base, size, displacement_unit, comm, info, flavor);
    if (code != FARSIDE_STANDS_ASIDE) return code;
    stands_aside = true;
    code = ompi_osc_base_select(win, base, size, displacement_unit, comm, info, flavor, model);
    stands_aside = false;
    return code;
}

__attribute__((visibility("default"))) ompi_osc_base_component_t mca_osc_farside_component = {
    .osc_version =
        {
            OMPI_OSC_BASE_VERSION_3_0_0,
            .mca_component_name = "farside",
            MCA_BASE_MAKE_VERSION(component, OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION,
                                  OMPI_RELEASE_VERSION),
            .mca_register_component_params = register_component,
        },
    .osc_data = {MCA_BASE_METADATA_PARAM_NONE},
    .osc_init = init,
    .osc_query = query,
    .osc_select = select_component,
    .osc_finalize = finalize,
};

static int read_counter(const mca_base_pvar_t* variable, void* value, void* object) {
    (void)object;
    *(unsigned long long*)value = farside_counter_value((size_t)variable->ctx);
    return OMPI_SUCCESS;
}

static int read_wait_timer(const mca_base_pvar_t* variable, void* value, void* object) {
    (void)variable, (void)object;
    *(double*)value = farside_wait_seconds();
    return OMPI_SUCCESS;
}

static int note_wait_timer_use(mca_base_pvar_t* variable, mca_base_pvar_event_t event, void* object,
                               int* count) {
    (void)variable, (void)object;
    if (event == MCA_BASE_PVAR_HANDLE_BIND) {
        *count = 1;
        farside_wait_seconds_wanted(true);
    } else if (event == MCA_BASE_PVAR_HANDLE_UNBIND) {
        farside_wait_seconds_wanted(false);
    }
    return OMPI_SUCCESS;
}

static void declare(const char* name, const char* help, int variable_class,
                    mca_base_var_type_t type, mca_base_get_value_fn_t read,
                    mca_base_notify_fn_t notify, void* context) {
    mca_base_component_pvar_register(
        &mca_osc_farside_component.osc_version, name, help, OPAL_INFO_LVL_4, variable_class, type,
        NULL, MCA_BASE_VAR_BIND_NO_OBJECT,
        MCA_BASE_PVAR_FLAG_READONLY | MCA_BASE_PVAR_FLAG_CONTINUOUS, read, NULL, notify, context);
}

void farside_declare_counter(const char* name, const char* help, bool counts_bytes,
                             size_t counter) {
    declare(name, help, counts_bytes ? MCA_BASE_PVAR_CLASS_AGGREGATE : MCA_BASE_PVAR_CLASS_COUNTER,
            MCA_BASE_VAR_TYPE_UNSIGNED_LONG_LONG, read_counter, NULL, (void*)counter);
}

void farside_declare_wait_timer(const char* name, const char* help) {
    declare(name, help, MCA_BASE_PVAR_CLASS_TIMER, MCA_BASE_VAR_TYPE_DOUBLE, read_wait_timer,
            note_wait_timer_use, NULL);
}
