#pragma once

// The C half of the bridge: a BTL as Open MPI knows them.

#include <ompi_config.h>
// Open MPI's configuration comes before its other headers.
#include <opal/mca/btl/btl.h>

#include "openmpi/btl/bridge.h"

/// The component that this copy of the bridge is, from name.c.
extern mca_btl_base_component_t* const farside_btl_component;

// The component's hooks, from component.c.
int farside_btl_component_register(void);
int farside_btl_component_open(void);
int farside_btl_component_close(void);
mca_btl_base_module_t** farside_btl_component_init(int* count, bool progress_threads,
                                                   bool mpi_threads);

static inline const char* farside_btl_name(void) {
    return farside_btl_component->btl_version.mca_component_name;
}

// From connectivity.c.
bool farside_btl_can_check(void);
/// For all ranks together, even those in which the bridge didn't start. All get the same answer.
bool farside_btl_check_connectivity(void);
/// False if that job's check is known to have failed.
bool farside_btl_works_in_job(uint32_t job);

/// Has the entries of the data path; the component fills in the rest.
extern mca_btl_base_module_t farside_btl_module;
extern const size_t farside_btl_note_size;
