#include <ompi_config.h>
// Open MPI's configuration comes before its other headers.
#include <ompi/communicator/communicator.h>
#include <ompi/runtime/mpiruntime.h>
#include <opal/runtime/opal_progress.h>
#include <opal/util/proc.h>

#include "openmpi/osc/internals.h"

// libmpi exports this, but declares it in no header.
extern bool ompi_mpi_yield_when_idle;

int farside_group_size(MPI_Group group) { return ompi_group_size(group); }

uint64_t farside_group_member(MPI_Group group, int rank) {
    const opal_process_name_t name = ompi_group_get_proc_name(group, rank);
    return (uint64_t)name.jobid << 32U | name.vpid;
}

void farside_progress(void) { opal_progress(); }

void farside_progress_register(int (*callback)(void)) { opal_progress_register(callback); }

void farside_progress_unregister(int (*callback)(void)) { opal_progress_unregister(callback); }

int farside_ranks_on_node(void) { return opal_process_info.num_local_peers + 1; }

bool farside_yields_when_idle(void) { return ompi_mpi_yield_when_idle; }

void farside_yield_when_idle(void) { opal_progress_set_yield_when_idle(true); }

bool farside_program_is_over(void) {
    return ompi_mpi_state >= OMPI_MPI_STATE_FINALIZE_PAST_COMM_SELF_DESTRUCT;
}
