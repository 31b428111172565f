// A window reports mpi_memory_alloc_kinds as MPI_COMM_WORLD does, or if that doesn't, names "cuda"
// itself. It echoes an mpi_assert_memory_alloc_kinds that it honours and drops one that it doesn't
// know. Under the stand-in, operations on a window that asserts host memory never ask the driver.
// ranks: 2
#include "device.h"

enum { LENGTH = 250, PUTS = 500 };
static const char supported_key[] = "mpi_memory_alloc_kinds";
static const char asserted_key[] = "mpi_assert_memory_alloc_kinds";
static char world_kinds[LENGTH + 1];

static void read_key(MPI_Info info, const char* key, char* value) {
    int found;
    MPI_Info_get(info, key, LENGTH, value, &found);
    if (!found) value[0] = 0;
}
static long long queries(void) {
    if (!driver.count) return 0;
    return driver.count("cuPointerGetAttribute") + driver.count("cuPointerGetAttributes");
}
static void try(const char* assertion, Kind kind, int honoured) {
    char supported[LENGTH + 1], asserted[LENGTH + 1];
    int *mem = filled(kind, PUTS, -1, 0), *out = filled(kind, PUTS, rank, 1);
    MPI_Info info;
    MPI_Win win;
    MPI_Info_create(&info);
    if (*assertion) MPI_Info_set(info, asserted_key, assertion);
    MPI_Win_create(mem, PUTS * sizeof(int), sizeof(int), info, MPI_COMM_WORLD, &win);
    MPI_Info_free(&info);
    MPI_Win_get_info(win, &info);
    read_key(info, supported_key, supported), read_key(info, asserted_key, asserted);
    MPI_Info_free(&info);
    DOING("given '%s', reports '%.20s' and '%.20s'", assertion, supported, asserted);
    // Without device memory, an MPI may ignore the assertion, and one before 4.1 both keys.
    const int demanding = in_effect(DEVICE) == DEVICE;
    if (!*asserted && *world_kinds) EQ(strcmp(supported, world_kinds) == 0, 1);
    if (!*asserted && !*world_kinds && demanding) EQ(strstr(supported, "cuda") != NULL, 1);
    if (*asserted || demanding) EQ(strcmp(asserted, honoured ? assertion : "") == 0, 1);

    MPI_Win_fence(0, win);
    const long long before = queries();
    for (int i = 0; i < PUTS; i++) MPI_Put(out + i, 1, MPI_INT, NEXT, i, 1, MPI_INT, win);
    if (kind == HOST && demanding) EQ(queries() - before, 0);
    MPI_Win_fence(0, win);
    HOLDS(mem, PUTS, PREVIOUS, 1);
    MPI_Win_free(&win);
    release(kind, mem), release(kind, out);
}

int main(void) {
    start(2, MPI_THREAD_SINGLE);
    MPI_Info info;
    MPI_Comm_get_info(MPI_COMM_WORLD, &info);
    read_key(info, supported_key, world_kinds);
    MPI_Info_free(&info);
    try("system", HOST, 1);
    try("mpi,system", HOST, 1);
    try("", DEVICE, 0);
    try("cuda", DEVICE, 1);
    try("cuda:managed", MANAGED, 1);
    try("gpu:device", DEVICE, 0);  // no such kind, though programs pass it
    return finish();
}
