// Whether the fabric carries anything, which an active port doesn't show.
//
// Open MPI never takes back its choice of a BTL, and both ends must choose alike. So the check is
// made once, in MPI_Init, when all ranks are listening. Reports climb a tree to rank 0, and every
// part of the job that is cut off leaves one missing. The launcher then spreads rank 0's verdict.

#include "openmpi/btl/module.h"
// Open MPI's configuration comes before its other headers.
#include <ompi/mca/rte/rte.h>
#include <opal/mca/pmix/pmix.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    BRANCHES = 4,
    /// Enough to find a second rail behind a dead first one. Each level of the tree adds a second.
    LEAST_SECONDS = 7,
    KEY_SIZE = 96,
};

static char* key_of_verdict(char key[KEY_SIZE]) {
    (void)snprintf(key, KEY_SIZE, "farside.%s.works", farside_btl_name());
    return key;
}

static void add_neighbour(uint64_t rank, bool is_parent) {
    if (rank >= ompi_process_info.num_procs) return;
    opal_process_name_t process = {OPAL_PROC_MY_NAME.jobid, (opal_vpid_t)rank};
    int status = OPAL_SUCCESS;
    void* address = NULL;
    size_t size = 0;
    OPAL_MODEX_RECV(status, &farside_btl_component->btl_version, &process, &address, &size);
    if (status == OPAL_SUCCESS) farside_btl_check_with(address, size, is_parent);
    free(address);
}

/// Sleeps if there is nothing to do, since the launcher may need this core.
static void take_step(void) {
    if (farside_btl_progress() == 0) nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
}

/// Counts steps of at most a tenth of a second, so that time spent stopped counts against nobody.
static bool await_reports(void) {
    double left = LEAST_SECONDS;
    for (uint64_t ranks = 1; ranks < ompi_process_info.num_procs; ranks *= BRANCHES) ++left;
    while (!farside_btl_has_all_reports()) {
        if (left < 0) return false;
        struct timespec before;
        struct timespec after;
        clock_gettime(CLOCK_MONOTONIC, &before);
        take_step();
        clock_gettime(CLOCK_MONOTONIC, &after);
        const double step =
            (double)(after.tv_sec - before.tv_sec) + (double)(after.tv_nsec - before.tv_nsec) / 1e9;
        left -= step < 0.1 ? step : 0.1;
    }
    return true;
}

static void on_fence(int status, void* has_ended) {
    (void)status;
    __atomic_store_n((bool*)has_ended, true, __ATOMIC_RELEASE);
}

bool farside_btl_can_check(void) {
    // A fence that runs in the background could be taken for ours.
    return ompi_process_info.num_procs > 1 && opal_pmix.fence_nb && !opal_pmix_base_async_modex;
}

bool farside_btl_check_connectivity(void) {
    const uint64_t rank = OPAL_PROC_MY_NAME.vpid;
    for (uint64_t child = 1; child <= BRANCHES; ++child)
        add_neighbour(BRANCHES * rank + child, false);
    if (rank != 0) add_neighbour((rank - 1) / BRANCHES, true);

    char key[KEY_SIZE];
    int status = OPAL_SUCCESS;
    bool works = true;
    if (rank == 0) {
        works = await_reports();
        OPAL_MODEX_SEND_VALUE(status, OPAL_PMIX_GLOBAL, key_of_verdict(key), &works, OPAL_BOOL);
        opal_pmix.commit();
    }
    bool has_ended = false;
    if (opal_pmix.fence_nb(NULL, true, on_fence, &has_ended) == OPAL_SUCCESS) {
        while (!__atomic_load_n(&has_ended, __ATOMIC_ACQUIRE)) take_step();
    }
    works = farside_btl_works_in_job(OPAL_PROC_MY_NAME.jobid);
    farside_btl_end_check(works);
    return works;
}

bool farside_btl_works_in_job(uint32_t job) {
    opal_process_name_t first = {job, 0};
    char key[KEY_SIZE];
    int status = OPAL_SUCCESS;
    bool works = true;
    bool* result = &works;
    OPAL_MODEX_RECV_VALUE_IMMEDIATE(status, key_of_verdict(key), &first, &result, OPAL_BOOL);
    return status != OPAL_SUCCESS || works;
}
