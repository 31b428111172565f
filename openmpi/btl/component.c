// When the bridge starts and stops, and whom it reaches.

#include "openmpi/btl/module.h"
// Open MPI's configuration comes before its other headers.
#include <ompi/mca/bml/bml.h>
#include <ompi/mca/pml/base/base.h>
#include <ompi/mca/rte/rte.h>
#include <ompi/proc/proc.h>
#include <ompi/runtime/mpiruntime.h>
#include <opal/mca/btl/base/base.h>
#include <opal/mca/pmix/pmix.h>
#include <opal/runtime/opal_progress.h>
#include <stdlib.h>
#include <string.h>

/// Longer messages wait for their receive, whatever the transport could carry.
static const size_t eager_limit = 64 << 10;

static bool awaiting_pml;
static bool has_been_asked;  ///< by a PML; the MPI's own windows ask later
static bool owes_check;

static uint64_t process_of(opal_process_name_t process) {
    return (uint64_t)process.jobid << 32 | process.vpid;
}

/// Whether a BTL that ranks higher already carries sends to `process`.
static bool is_taken(opal_proc_t* process) {
    mca_bml_base_endpoint_t* endpoint =
        ((ompi_proc_t*)process)->proc_endpoints[OMPI_PROC_ENDPOINT_TAG_BML];
    return endpoint && mca_bml_base_btl_array_get_size(&endpoint->btl_send) > 0;
}

static bool is_last_resort(void) {
    mca_btl_base_selected_module_t* other = NULL;
    OPAL_LIST_FOREACH(other, &mca_btl_base_modules_initialized, mca_btl_base_selected_module_t) {
        if (other->btl_module->btl_exclusivity < farside_btl_module.btl_exclusivity) return false;
    }
    return true;
}

static struct farside_btl_peer* connect_to(opal_proc_t* process) {
    const opal_jobid_t job = process->proc_name.jobid;
    if (job != OPAL_PROC_MY_NAME.jobid && !farside_btl_works_in_job(job)) return NULL;
    int status = OPAL_SUCCESS;
    void* address = NULL;
    size_t size = 0;
    OPAL_MODEX_RECV(status, &farside_btl_component->btl_version, &process->proc_name, &address,
                    &size);
    const struct farside_btl_process peer = {.process = process_of(process->proc_name),
                                             .node = opal_get_proc_hostname(process),
                                             .address = status == OPAL_SUCCESS ? address : NULL,
                                             .address_size = status == OPAL_SUCCESS ? size : 0,
                                             .last_resort = is_last_resort()};
    struct farside_btl_peer* connected = farside_btl_connect(&peer);
    free(address);
    return connected;
}

static int add_procs(mca_btl_base_module_t* module, size_t count, opal_proc_t** processes,
                     struct mca_btl_base_endpoint_t** endpoints, opal_bitmap_t* reachable) {
    (void)module;
    if (ompi_mpi_state < OMPI_MPI_STATE_INIT_COMPLETED) has_been_asked = true;
    // Every rank is first asked from MPI_Init, unless its PML has no use for BTLs.
    if (owes_check && ompi_mpi_state == OMPI_MPI_STATE_INIT_STARTED) {
        owes_check = false;
        if (!farside_btl_check_connectivity()) farside_btl_stop();
    }
    for (size_t i = 0; i < count; ++i) {
        endpoints[i] = is_taken(processes[i]) ? NULL : (void*)connect_to(processes[i]);
        if (endpoints[i] && reachable) opal_bitmap_set_bit(reachable, (int)i);
    }
    return OPAL_SUCCESS;
}

/// A port keeps its peers to the end.
static int del_procs(mca_btl_base_module_t* module, size_t count, opal_proc_t** processes,
                     struct mca_btl_base_endpoint_t** endpoints) {
    (void)module, (void)count, (void)processes, (void)endpoints;
    return OPAL_SUCCESS;
}

static int finalize(mca_btl_base_module_t* module) {
    (void)module;
    farside_btl_stop();
    return OPAL_SUCCESS;
}

static void describe_module(mca_btl_base_module_t* module, const struct farside_btl_offer* offer) {
    module->btl_component = farside_btl_component;
    module->btl_add_procs = add_procs;
    module->btl_del_procs = del_procs;
    module->btl_finalize = finalize;

    // Above tcp and below vader, and no two of ours alike, or they would share the traffic.
    module->btl_exclusivity = MCA_BTL_EXCLUSIVITY_DEFAULT + (uint32_t)offer->priority;
    module->btl_flags = MCA_BTL_FLAGS_SEND | (offer->get ? MCA_BTL_FLAGS_GET : 0) |
                        (offer->put ? MCA_BTL_FLAGS_PUT : 0);
    module->btl_max_send_size = offer->max_message;
    module->btl_eager_limit = offer->max_message < eager_limit ? offer->max_message : eager_limit;
    module->btl_rndv_eager_limit = module->btl_eager_limit;

    // The port splits and stripes transfers, so ob1's pipeline is never entered.
    module->btl_min_rdma_pipeline_size = SIZE_MAX;
    module->btl_get_limit = SIZE_MAX;
    module->btl_put_limit = SIZE_MAX;
    module->btl_registration_handle_size = FARSIDE_BTL_HANDLE_SIZE;
}

mca_btl_base_module_t** farside_btl_component_init(int* count, bool progress_threads,
                                                   bool mpi_threads) {
    (void)progress_threads;  // always set, though Open MPI starts none
    *count = 0;
    if (!farside_btl_is_named(farside_btl_name())) return NULL;

    const struct farside_btl_settings settings = {
        .name = farside_btl_name(),
        .process = process_of(OPAL_PROC_MY_NAME),
        .ranks = ompi_process_info.num_procs,
        .ranks_on_node = (size_t)opal_process_info.num_local_peers + 1,
        .local_rank = (size_t)opal_process_info.my_local_rank,
        .single_node = (size_t)opal_process_info.num_local_peers + 1 == ompi_process_info.num_procs,
        .threaded = mpi_threads || opal_using_threads(),
        .speaks_for_node = opal_process_info.my_local_rank == 0,
        .note_size = farside_btl_note_size};
    struct farside_btl_offer offer = {.max_message = eager_limit};
    const bool has_started = farside_btl_start(&settings, &offer);
    // A module that reaches nobody still takes part in the check.
    owes_check = farside_btl_has_fallback(farside_btl_name()) && farside_btl_can_check();
    if (!has_started && !owes_check) return NULL;
    describe_module(&farside_btl_module, &offer);

    int status = OPAL_SUCCESS;
    if (has_started) {
        OPAL_MODEX_SEND(status, OPAL_PMIX_GLOBAL, &farside_btl_component->btl_version,
                        offer.address, offer.address_size);
    }
    mca_btl_base_module_t** modules = malloc(sizeof(mca_btl_base_module_t*));
    if (status != OPAL_SUCCESS || !modules) {
        opal_output(0, "farside: cannot publish the address of %s: %s", farside_btl_name(),
                    opal_strerror(modules ? status : OPAL_ERR_OUT_OF_RESOURCE));
        free(modules);
        farside_btl_stop();
        return NULL;
    }
    modules[(*count)++] = &farside_btl_module;
    return modules;
}

/// No hook tells a BTL which PML has won, so it looks from the progress loop.
static int check_pml(void) {
    if (ompi_mpi_state < OMPI_MPI_STATE_INIT_COMPLETED ||
        !__atomic_exchange_n(&awaiting_pml, false, __ATOMIC_RELAXED)) {
        return 0;
    }
    opal_progress_unregister(check_pml);
    if (!has_been_asked) {
        farside_btl_warn_unused(farside_btl_name(),
                                mca_pml_base_selected_component.pmlm_version.mca_component_name);
    }
    return 0;
}

int farside_btl_component_register(void) {
    farside_btl_register_parameters(farside_btl_name());
    return OPAL_SUCCESS;
}

int farside_btl_component_open(void) {
    awaiting_pml = ompi_mpi_state == OMPI_MPI_STATE_INIT_STARTED && OPAL_PROC_MY_NAME.vpid == 0 &&
                   farside_btl_is_named(farside_btl_name());
    return awaiting_pml ? opal_progress_register(check_pml) : OPAL_SUCCESS;
}

int farside_btl_component_close(void) {
    check_pml();
    if (awaiting_pml) opal_progress_unregister(check_pml);
    awaiting_pml = false;
    return OPAL_SUCCESS;
}

bool farside_btl_job_is_ending(void) {
    return ompi_mpi_state >= OMPI_MPI_STATE_FINALIZE_PAST_COMM_SELF_DESTRUCT;
}

void farside_btl_abort(void) { ompi_rte_abort(1, NULL); }
