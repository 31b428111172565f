#include <ompi_config.h>
// Open MPI's configuration comes before its other headers.
#include <ompi/communicator/communicator.h>
#include <ompi/mca/coll/coll.h>
#include <ompi/runtime/mpiruntime.h>
#include <opal/runtime/opal_progress.h>
#include <opal/util/proc.h>

#include "openmpi/internals.h"

// libmpi exports this, but declares it in no header.
extern bool ompi_mpi_yield_when_idle;

int farside_group_size(MPI_Group group) { return ompi_group_size(group); }

int farside_group_rank(MPI_Group group) { return ompi_group_rank(group); }

uint64_t farside_group_member(MPI_Group group, int rank) {
    const opal_process_name_t name = ompi_group_get_proc_name(group, rank);
    return (uint64_t)name.jobid << 32U | name.vpid;
}

MPI_Group farside_comm_group(MPI_Comm comm) { return comm->c_local_group; }

bool farside_allgather(MPI_Comm comm, const void* mine, void* all, int size) {
    return comm->c_coll->coll_allgather(mine, size, MPI_BYTE, all, size, MPI_BYTE, comm,
                                        comm->c_coll->coll_allgather_module) == OMPI_SUCCESS;
}

bool farside_allreduce_max(MPI_Comm comm, uint64_t* values, int count) {
    return comm->c_coll->coll_allreduce(MPI_IN_PLACE, values, count, MPI_UINT64_T, MPI_MAX, comm,
                                        comm->c_coll->coll_allreduce_module) == OMPI_SUCCESS;
}

bool farside_gather(MPI_Comm comm, const void* mine, void* all, int size) {
    return comm->c_coll->coll_gather(mine, size, MPI_BYTE, all, size, MPI_BYTE, 0, comm,
                                     comm->c_coll->coll_gather_module) == OMPI_SUCCESS;
}

bool farside_gatherv(MPI_Comm comm, const void* mine, int size, void* all, const int* sizes,
                     const int* offsets) {
    return comm->c_coll->coll_gatherv(mine, size, MPI_BYTE, all, sizes, offsets, MPI_BYTE, 0, comm,
                                      comm->c_coll->coll_gatherv_module) == OMPI_SUCCESS;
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
