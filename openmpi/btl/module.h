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

/// Has the entries of the data path; the component fills in the rest.
extern mca_btl_base_module_t farside_btl_module;
extern const size_t farside_btl_note_size;
