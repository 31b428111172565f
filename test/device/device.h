// Shared by the cases: value checks, start and finish, and memory of each kind.
// CASE_MEMORY=host puts malloc in place of every kind, and loads no driver. CASE_MEMORY=managed
// puts managed memory in place of the device's. Both check the cases under an MPI without GPUs.
#include <mpi.h>
#include <stdint.h>
#include <string.h>

#include "driver.h"

typedef enum { HOST, DEVICE, PINNED, MANAGED, POOL, KINDS } Kind;
static const char* const kind_names[] = {"host", "device", "pinned", "managed", "pool"};
static int rank, ranks;
static _Atomic int failures;
static char doing[100];  // for messages
// A case waits only for this stream, which waits for no other. So it never finishes a copy that
// the MPI should have waited for.
static __thread void* stream;

#define NEXT ((rank + 1) % ranks)
#define PREVIOUS ((rank + ranks - 1) % ranks)
#define DOING(...) snprintf(doing, sizeof doing, __VA_ARGS__)
#define EQ(got, want) check_eq((got), (want), #got, __LINE__)
static inline void check_eq(long double got, long double want, const char* what, int line) {
    if (got != want && failures++ < 4)
        fprintf(stderr, "FAIL rank %d line %d (%s): %s is %.20Lg, expected %.20Lg\n", rank, line,
                doing, what, got, want);
}

static inline int memory_is(const char* name) {
    return getenv("CASE_MEMORY") && !strcmp(getenv("CASE_MEMORY"), name);
}
static inline void join_device(void) {  // in each thread that copies
    if (memory_is("host")) return;
    CU(cuCtxSetCurrent(context));
    CU(cuStreamCreate(&stream, 1));  // non-blocking
}
static inline void start_device(void) {
    if (!memory_is("host")) load_driver(), open_device(), join_device();
}
static inline void start_mpi(int needed, int thread_level) {
    int provided;
    MPI_Init_thread(NULL, NULL, thread_level, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    EQ(ranks, needed);
    EQ(provided >= thread_level, 1);
    if (failures) MPI_Abort(MPI_COMM_WORLD, 2);
}
static inline void start(int needed, int thread_level) {
    start_device();
    start_mpi(needed, thread_level);
}
static inline int finish(void) {
    int mine = failures, all;
    MPI_Allreduce(&mine, &all, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Finalize();
    if (rank == 0 && !all) puts("ok");
    return all != 0;
}

static inline Kind in_effect(Kind kind) {
    if (memory_is("host")) return HOST;
    return memory_is("managed") && (kind == DEVICE || kind == POOL) ? MANAGED : kind;
}
static inline void* allocate(Kind kind, size_t bytes) {
    void* memory = NULL;
    kind = in_effect(kind);
    if (kind == HOST) memory = malloc(bytes);
    if (kind == DEVICE) CU(cuMemAlloc_v2(&memory, bytes));
    if (kind == PINNED) CU(cuMemAllocHost_v2(&memory, bytes));
    if (kind == MANAGED) CU(cuMemAllocManaged(&memory, bytes, 1));
    if (kind == POOL) CU(cuMemAllocAsync(&memory, bytes, stream)), CU(cuStreamSynchronize(stream));
    return memory;
}
static inline void release(Kind kind, void* memory) {
    kind = in_effect(kind);
    if (kind == HOST)
        free(memory);
    else if (kind == PINNED)
        CU(cuMemFreeHost(memory));
    else
        CU(cuMemFree_v2(memory));
}
// Between any two kinds; done when it returns.
static inline void copy(void* to, const void* from, size_t bytes) {
    if (!stream) return (void)memcpy(to, from, bytes);
    CU(cuMemcpyAsync(to, from, bytes, stream));
    CU(cuStreamSynchronize(stream));
}

// Patterns of ints, in memory of any kind: element i holds first + i * step.
static inline void fill(int* memory, int count, int first, int step) {
    int* values = malloc(count * sizeof(int));
    for (int i = 0; i < count; i++) values[i] = first + i * step;
    copy(memory, values, count * sizeof(int));
    free(values);
}
static inline int* read_back(const int* memory, int count) {  // the caller frees it
    int* values = malloc(count * sizeof(int));
    copy(values, memory, count * sizeof(int));
    return values;
}
#define HOLDS(memory, count, first, step) check_holds(memory, count, first, step, #memory, __LINE__)
static inline void check_holds(const int* memory, int count, int first, int step, const char* what,
                               int line) {
    int *values = read_back(memory, count), i = 0;
    char element[100];
    while (i < count - 1 && values[i] == first + i * step) i++;
    snprintf(element, sizeof element, "(%s)[%d]", what, i);
    check_eq(values[i], first + i * step, element, line);
    free(values);
}
static inline int* filled(Kind kind, int count, int first, int step) {
    int* memory = allocate(kind, count * sizeof(int));
    fill(memory, count, first, step);
    return memory;
}

static inline MPI_Win window_on(int* memory, int count) {
    MPI_Win win;
    MPI_Win_create(memory, count * sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    return win;
}
// Inside MPI_Win_lock_all: completes everyone's operations, and orders them with local accesses.
static inline void settle(MPI_Win win) {
    MPI_Win_flush_all(win);
    MPI_Win_sync(win);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_sync(win);
}
