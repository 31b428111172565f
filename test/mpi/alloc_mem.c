// alloc_mem shared|heap shared|heap: where MPI_Alloc_mem's memory is expected to come from, by
// default and with the info key farside_shared.
#include <inttypes.h>

#include "test/mpi/check.h"

enum { LINE = 4096 };

// Finds the line of /proc/self/maps that covers `address`, or else that holds `word`.
static bool find_mapping(const void* address, const char* word, char line[LINE]) {
    FILE* maps = fopen("/proc/self/maps", "r");
    bool found = false;
    while (!found && fgets(line, LINE, maps)) {
        char* rest = NULL;
        const uintptr_t from = strtoumax(line, &rest, 16), to = strtoumax(rest + 1, NULL, 16);
        found = address ? from <= (uintptr_t)address && (uintptr_t)address < to
                        : strstr(line, word) != NULL;
    }
    (void)fclose(maps);
    return found;
}

static bool gives_shared_memory(MPI_Aint size, MPI_Info info) {
    char line[LINE];
    char* memory = NULL;
    MPI_Alloc_mem(size, info, &memory);
    memset(memory, 1, size);
    const bool shared = find_mapping(memory, NULL, line) && strstr(line, " rw-s ");
    MPI_Free_mem(memory);
    return shared;
}

int main(int count, char** arguments) {
    start(ANY_RANKS, MPI_THREAD_SINGLE);
    const bool shared = count > 1 && strcmp(arguments[1], "shared") == 0;
    char line[LINE];
    EQ(find_mapping(NULL, "farside_btl_sm", line), false);
    for (MPI_Aint size = 1; size <= 1 << 21; size *= 8) {
        EQ(gives_shared_memory(size, MPI_INFO_NULL), shared);
    }

    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpool_hints", "mpool=another");
    MPI_Info_set(info, "farside_shared", " True");
    EQ(gives_shared_memory(100, info), false);
    MPI_Info_delete(info, "mpool_hints");
    EQ(gives_shared_memory(100, info), count > 2 && strcmp(arguments[2], "shared") == 0);
    MPI_Info_set(info, "farside_shared", "false");
    EQ(gives_shared_memory(100, info), false);
    MPI_Info_free(&info);

#ifdef OPEN_MPI  // MPICH's own call succeeds
    void* memory = NULL;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    EQ(class_of(MPI_Alloc_mem((MPI_Aint)1 << 60, MPI_INFO_NULL, &memory)), MPI_ERR_NO_MEM);
#endif
    return finish();
}
