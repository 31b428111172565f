// mca_mpool_farside.so, which Open MPI asks at every MPI_Alloc_mem whether it wants the call.

// clang-format off
#include <ompi_config.h>
#include <ompi/mca/osc/base/base.h>
#include <opal/mca/mpool/mpool.h>
// clang-format on

#include <string.h>

#include "openmpi/mpool/pool.h"

/// Open MPI's own pool, which is the heap, has 50.
enum { PRIORITY = 60 };

__attribute__((
    visibility("default"))) extern mca_mpool_base_component_t mca_mpool_farside_component;

static void* allocate(mca_mpool_base_module_t* pool, size_t size, size_t alignment,
                      uint32_t flags) {
    (void)pool;
    (void)flags;
    return farside_mpool_allocate(size, alignment);
}

static void release(mca_mpool_base_module_t* pool, void* memory) {
    (void)pool;
    farside_mpool_free(memory);
}

static mca_mpool_base_module_t module = {
    .mpool_component = &mca_mpool_farside_component,
    .mpool_alloc = allocate,
    .mpool_free = release,
    .mpool_name = "farside",
};

/// Open MPI's transports choose their pools before this, in MPI_Init.
static bool program_is_running(void) {
    int initialized = 0;
    PMPI_Initialized(&initialized);
    return initialized;
}

static bool farside_serves_windows(void) {
    mca_base_component_list_item_t* item;
    OPAL_LIST_FOREACH(item, &ompi_osc_base_framework.framework_components,
                      mca_base_component_list_item_t) {
        if (strcmp(item->cli_component->mca_component_name, "farside") == 0) return true;
    }
    return false;
}

static int query(const char* hints, int* priority, mca_mpool_base_module_t** chosen) {
    const bool wants_another_pool = hints && *hints && strcmp(hints, "mpool=farside") != 0;
    if (wants_another_pool || !program_is_running() || !farside_serves_windows() ||
        !farside_mpool_is_available()) {
        return OPAL_ERR_NOT_AVAILABLE;
    }
    *priority = PRIORITY;
    *chosen = &module;
    return OPAL_SUCCESS;
}

static int register_parameters(void) {
    farside_mpool_register_parameters();
    return OPAL_SUCCESS;
}

mca_mpool_base_component_t mca_mpool_farside_component = {
    .mpool_version =
        {
            MCA_MPOOL_BASE_VERSION_3_0_0,
            .mca_component_name = "farside",
            MCA_BASE_MAKE_VERSION(component, OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION,
                                  OMPI_RELEASE_VERSION),
            .mca_register_component_params = register_parameters,
        },
    .mpool_data = {.param_field = MCA_BASE_METADATA_PARAM_NONE},
    .mpool_query = query,
};
