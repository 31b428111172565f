#pragma once

// For window_internals.c.

#include <mpi.h>
#include <opal/class/opal_hash_table.h>

/// Gives the window the subscriptions and default values of farside_hint_declare(). `own_table`
/// keeps its own subscriptions meanwhile.
void farside_info_lend(MPI_Win win, opal_hash_table_t* own_table);
void farside_info_take_back(MPI_Win win, const opal_hash_table_t* own_table);
