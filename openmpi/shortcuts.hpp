#pragma once

#include <mpi.h>

/// What the entries in shortcuts.cpp call when the engine's fast path declines.
namespace farside::openmpi::general {

int put(const void* origin, int origin_count, MPI_Datatype origin_type, int rank,
        MPI_Aint displacement, int count, MPI_Datatype type, MPI_Win win);
int get(void* result, int result_count, MPI_Datatype result_type, int rank, MPI_Aint displacement,
        int count, MPI_Datatype type, MPI_Win win);
int accumulate(const void* origin, int origin_count, MPI_Datatype origin_type, int rank,
               MPI_Aint displacement, int count, MPI_Datatype type, MPI_Op op, MPI_Win win);
int get_accumulate(const void* origin, int origin_count, MPI_Datatype origin_type, void* result,
                   int result_count, MPI_Datatype result_type, int rank, MPI_Aint displacement,
                   int count, MPI_Datatype type, MPI_Op op, MPI_Win win);
int fetch_and_op(const void* origin, void* result, MPI_Datatype type, int rank,
                 MPI_Aint displacement, MPI_Op op, MPI_Win win);
int compare_and_swap(const void* origin, const void* expected, void* result, MPI_Datatype type,
                     int rank, MPI_Aint displacement, MPI_Win win);
int rget(void* result, int result_count, MPI_Datatype result_type, int rank, MPI_Aint displacement,
         int count, MPI_Datatype type, MPI_Win win, MPI_Request* request);
int lock(int kind, int rank, int assertions, MPI_Win win);
int unlock(int rank, MPI_Win win);
int flush(int rank, MPI_Win win);
int flush_all(MPI_Win win);
int flush_local(int rank, MPI_Win win);
int flush_local_all(MPI_Win win);

}  // namespace farside::openmpi::general
