// Memory from MPI behaves as the MPI's own would.
// ranks: 2
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/mpi/cells.h"

enum { MIB = 1 << 20 };

static MPI_Info info_with(const char* key, const char* value) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    return info;
}

static MPI_Comm node;

static void forked_child_keeps_its_snapshot(void) {
    int *field, go[2], status = -1;
    MPI_Alloc_mem(MIB, MPI_INFO_NULL, &field);
    *field = 1;
    EQ(pipe(go), 0);
    if (fork() == 0) _exit(read(go[0], &status, 1) != 1 || *field != 1);
    *field = 2;
    EQ(write(go[1], "", 1), 1);
    wait(&status);
    EQ(status, 0);
    MPI_Free_mem(field);
}

static void alignments_are_kept(void) {
    for (long alignment = 128; alignment <= 1 << 16; alignment *= 8) {
        char text[24];
        (void)snprintf(text, sizeof text, "%ld", alignment);
        MPI_Info info = info_with("mpi_minimum_memory_alignment", text);
        for (MPI_Aint bytes = 24; bytes < MIB; bytes *= 100) {
            void *memory, *allocated, *shared;
            MPI_Win wins[2];
            MPI_Alloc_mem(bytes, info, &memory);
            MPI_Win_allocate(bytes, 1, info, MPI_COMM_WORLD, &allocated, &wins[0]);
            MPI_Win_allocate_shared(bytes, 1, info, MPI_COMM_SELF, &shared, &wins[1]);
            EQ(((uintptr_t)memory | (uintptr_t)allocated | (uintptr_t)shared) % alignment, 0);
            MPI_Win_free(&wins[0]);
            MPI_Win_free(&wins[1]);
            MPI_Free_mem(memory);
        }
        MPI_Info_free(&info);
    }
}

// A program may even leave its part protected.
static void separate_parts_have_pages_of_their_own(void) {
    MPI_Info info = info_with("alloc_shared_noncontig", "true");
    for (int round = 0; round < 4; round++) {
        const MPI_Aint bytes = round % 2 == 0 ? 1000 : MIB;
        char* part;
        MPI_Win win;
        MPI_Win_allocate_shared(bytes, 1, info, node, &part, &win);
        memset(part, 1, bytes);
        EQ(mprotect(part, bytes, PROT_READ), 0);
        MPI_Win_free(&win);
    }
    MPI_Info_free(&info);
}

// An MPI forgets its registration of an address only when that is unmapped. So once a window has
// been freed, each address that the program saw is either unmapped, or still has its page.
static void no_page_is_replaced(void) {
    const long page = getpagesize();
    for (MPI_Aint bytes = 4 * page; bytes <= 80L * MIB; bytes *= 8) {
        char* parts[2];
        MPI_Aint size;
        int unit;
        MPI_Win win;
        MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, node, &parts[0], &win);
        MPI_Win_shared_query(win, 0, &size, &unit, &parts[1]);
        parts[0][bytes / 2] = 1;
        MPI_Barrier(node);
        MPI_Win_free(&win);
        MPI_Barrier(node);
        for (int index = 0; index < 2; index++) {
            char* middle = parts[index] + bytes / 2;
            unsigned char is_present = 1;
            (void)mincore(middle - (uintptr_t)middle % page, 1, &is_present);
            EQ(is_present & 1, 1);
        }
    }
}

static void closed_output_stays_closed(void) {
    const int saved = dup(STDOUT_FILENO);
    close(STDOUT_FILENO);
    flavor = ALLOCATE;
    Cells cells = open_cells(1);
    MPI_Win_lock_all(0, cells.win);
    EQ(read_cell(&cells, 1 - rank, 0), 0);
    MPI_Win_unlock_all(cells.win);
    char link[256] = "";
    (void)!readlink("/proc/self/fd/1", link, sizeof link - 1);
    // The MPI's own sockets are its own affair.
    EQ(link[0] == 0 || (strncmp(link, "socket:", 7) == 0 && getenv("TWO_NODES_INSIDE")), true);
    close_cells(&cells);
    if (link[0] == 0) dup2(saved, STDOUT_FILENO);
    if (link[0] != 0) stdout = fdopen(saved, "w");
}

// There is room for a rank's own part, but not for its neighbour's too, and freeing gives it back.
static void address_space_suffices(void) {
    long pages = 0;
    FILE* file = fopen("/proc/self/statm", "r");
    EQ(fscanf(file, "%ld", &pages), 1);  // NOLINT(cert-err34-c)
    (void)fclose(file);
    struct rlimit limit;
    limit.rlim_cur = limit.rlim_max = pages * getpagesize() + 1024L * MIB;
    EQ(setrlimit(RLIMIT_AS, &limit), 0);
    for (long mib = 600; mib <= 800; mib += 100) {
        for (flavor = ALLOCATE; flavor <= CREATE; flavor++) {
            MPI_Win win;
            const char seven = 7;
            char* memory = make_window(mib * MIB, 1, MPI_COMM_WORLD, &win);
            MPI_Win_fence(0, win);
            MPI_Put(&seven, 1, MPI_CHAR, 1 - rank, mib * MIB - 1, 1, MPI_CHAR, win);
            MPI_Win_fence(0, win);
            EQ(memory[mib * MIB - 1], 7);
            free_window(memory, &win);
        }
    }
}

int main(void) {
    start(2, MPI_THREAD_SINGLE);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    closed_output_stays_closed();
    forked_child_keeps_its_snapshot();
    alignments_are_kept();
    separate_parts_have_pages_of_their_own();
    no_page_is_replaced();
    address_space_suffices();
    return finish();
}
