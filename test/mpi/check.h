#pragma once

// Shared by the MPI test programs: value checks, start and finish, and the static window flavors.

#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// CREATE is on shared memory from MPI_Alloc_mem, which a node's ranks can map; HEAP is on malloc's.
enum { ALLOCATE, CREATE, HEAP, FLAVORS };
static int rank, ranks, flavor, failures;

#define EQ(got, want) check_eq((got), (want), #got, __LINE__)
static inline void check_eq(long double got, long double want, const char* what, int line) {
    if (got != want && failures++ < 4)
        fprintf(stderr, "FAIL rank %d flavor %d line %d: %s is %.20Lg, expected %.20Lg\n", rank,
                flavor, line, what, got, want);
}

static inline int class_of(int code) {
    int error_class = MPI_SUCCESS;
    MPI_Error_class(code, &error_class);
    return error_class;
}

enum { ANY_RANKS = 0 };
static inline void start(int needed, int thread_level) {
    int provided;
    MPI_Init_thread(NULL, NULL, thread_level, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (needed != ANY_RANKS) EQ(ranks, needed);
    EQ(provided >= thread_level, 1);
    if (failures) MPI_Abort(MPI_COMM_WORLD, 2);
}

static inline int finish(void) {
    MPI_Allreduce(MPI_IN_PLACE, &failures, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Finalize();
    if (rank == 0 && !failures) (void)fputs("ok\n", stdout);
    return failures != 0;
}

static inline void* alloc_shared(MPI_Aint bytes) {
    void* memory = NULL;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "farside_shared", "true");
    MPI_Alloc_mem(bytes, info, &memory);
    MPI_Info_free(&info);
    return memory;
}

static inline bool is_farsides(MPI_Win win) {
    char version[32];
    int found = 0;
    MPI_Info info;
    MPI_Win_get_info(win, &info);
    MPI_Info_get(info, "farside_version", sizeof version - 1, version, &found);
    MPI_Info_free(&info);
    return found;
}

static inline void* make_window(MPI_Aint bytes, int unit, MPI_Comm comm, MPI_Win* win) {
    void* base = NULL;
    if (flavor == ALLOCATE) MPI_Win_allocate(bytes, unit, MPI_INFO_NULL, comm, &base, win);
    if (flavor == CREATE && bytes) base = alloc_shared(bytes);
    if (flavor == HEAP && bytes) base = malloc(bytes);
    if (flavor != ALLOCATE) MPI_Win_create(base, bytes, unit, MPI_INFO_NULL, comm, win);
    return base;
}

static inline void free_window(void* base, MPI_Win* win) {
    MPI_Win_free(win);
    if (flavor == CREATE && base) MPI_Free_mem(base);
    if (flavor == HEAP) free(base);
}

// Collective brackets around loads and stores to one's own part of a world-wide window.
static inline void local_begin(MPI_Win win) {
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, win);
}

static inline void local_end(MPI_Win win) {
    MPI_Win_unlock(rank, win);
    MPI_Barrier(MPI_COMM_WORLD);
}

// An MPI other than Open MPI may have no more than 2,048 communicators and windows.
#ifdef OPEN_MPI
#define AT_MOST_HOSTS_WINDOWS(wanted) (wanted)
#else
#define AT_MOST_HOSTS_WINDOWS(wanted) 2000
#endif
