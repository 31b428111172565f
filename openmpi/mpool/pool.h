#pragma once

// MPI_Alloc_mem's memory, for component.c.

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

void farside_mpool_register_parameters(void);

/// Whether the settings allow shared memory, and it can be had. The first call loads btl_sm.
bool farside_mpool_is_available(void);

/// Only if it is available. Uses the heap where the arena can't serve; null if neither can.
void* farside_mpool_allocate(size_t size, size_t alignment);
void farside_mpool_free(void* memory);

#ifdef __cplusplus
}
#endif
