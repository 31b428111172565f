// behaviour WHAT: what Farside does with GPUs beyond giving the right data. Needs the stand-in.
#include <sys/mman.h>

#include "device.h"

enum { COUNT = 300000, BYTES = COUNT * sizeof(int) };

static int error_class(int code) {
    int class;
    MPI_Error_class(code, &class);
    return class;
}

// Prints who serves a window on that memory.
static void say_who_serves(void* memory, const char* asserted) {
    MPI_Info info;
    MPI_Win win;
    char version[64];
    int is_farside;
    MPI_Info_create(&info);
    if (asserted) MPI_Info_set(info, "mpi_assert_memory_alloc_kinds", asserted);
    MPI_Win_create(memory, BYTES, 1, info, MPI_COMM_WORLD, &win);
    MPI_Info_free(&info);
    MPI_Win_get_info(win, &info);
    MPI_Info_get(info, "farside_version", sizeof version - 1, version, &is_farside);
    if (rank == 0) printf("%s ", is_farside ? "farside" : "mpi");
    MPI_Info_free(&info);
    MPI_Win_free(&win);
}

// Between neighbours' devices no byte passes through the host, and no handle outlives its window.
static void ipc(void) {
    start_device();
    int *mem = filled(DEVICE, COUNT, -1, 0), *out = filled(DEVICE, COUNT, rank, 1);
    int* in = filled(DEVICE, COUNT, -1, 0);
    MPI_Win win = window_on(mem + 1, COUNT - 1);
    const long long staged = driver.count("bytes_to_host") + driver.count("bytes_to_device");
    MPI_Win_fence(0, win);
    MPI_Put(out, COUNT - 1, MPI_INT, NEXT, 0, COUNT - 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    MPI_Get(in, COUNT - 1, MPI_INT, NEXT, 0, COUNT - 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    EQ(driver.count("bytes_to_host") + driver.count("bytes_to_device"), staged);
    EQ(driver.count("cuIpcOpenMemHandle_v2"), 1);
    HOLDS(mem + 1, COUNT - 1, PREVIOUS, 1);
    HOLDS(in, COUNT - 1, rank, 1);

    // A host buffer takes a few long copies, all at the origin, and not one for each message.
    int* host = filled(HOST, COUNT, -1, 0);
    const long long copies = driver.count("copies");
    MPI_Get(host, COUNT - 1, MPI_INT, NEXT, 0, COUNT - 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    EQ(driver.count("copies") - copies <= 3, 1);
    HOLDS(host, COUNT - 1, rank, 1);
    MPI_Win_free(&win);
    release(DEVICE, mem);
    EQ(driver.count("cuIpcCloseMemHandle"), 1);
    EQ(driver.count("freed_while_imported"), 0);
}

// One datatype leads to host and to device memory, at both ends.
static void scattered(void) {
    enum { PART = 1000 };
    start_device();
    int* parts[] = {filled(HOST, PART, 1, 0), filled(DEVICE, PART, 2, 0)};
    int* out[] = {filled(HOST, PART, rank, 1), filled(DEVICE, PART, rank + PART, 1)};
    MPI_Aint mine[2], theirs[2], sources[2];
    MPI_Datatype from, to;
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    for (int i = 0; i < 2; i++) {
        MPI_Win_attach(win, parts[i], PART * sizeof(int));
        MPI_Get_address(parts[i], &mine[i]);
        MPI_Get_address(out[i], &sources[i]);
    }
    MPI_Sendrecv(mine, 2, MPI_AINT, PREVIOUS, 0, theirs, 2, MPI_AINT, NEXT, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Type_create_hindexed_block(2, PART, sources, MPI_INT, &from);
    MPI_Type_create_hindexed_block(2, PART, theirs, MPI_INT, &to);
    MPI_Type_commit(&from), MPI_Type_commit(&to);
    MPI_Win_lock_all(0, win);
    MPI_Accumulate(MPI_BOTTOM, 1, from, NEXT, 0, 1, to, MPI_SUM, win);
    settle(win);
    HOLDS(parts[0], PART, PREVIOUS + 1, 1);
    HOLDS(parts[1], PART, PREVIOUS + PART + 2, 1);
    MPI_Get(MPI_BOTTOM, 1, from, NEXT, 0, 1, to, win);
    MPI_Win_unlock_all(win);
    HOLDS(out[0], PART, rank + 1, 1);
    HOLDS(out[1], PART, rank + PART + 2, 1);
    MPI_Type_free(&from), MPI_Type_free(&to);
    MPI_Win_free(&win);
}

// A buffer that runs past its allocation is refused, and the window goes on working.
static void overrun(void) {
    start_device();
    int *mem = filled(DEVICE, COUNT, -1, 0), *small = filled(DEVICE, 10, rank, 1);
    MPI_Win win = window_on(mem, COUNT);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, win);
    if (rank == 0)
        EQ(error_class(MPI_Put(small, 11, MPI_INT, NEXT, 0, 11, MPI_INT, win)), MPI_ERR_ARG);
    EQ(MPI_Put(small, 10, MPI_INT, NEXT, 0, 10, MPI_INT, win), MPI_SUCCESS);
    settle(win);
    HOLDS(mem, 10, PREVIOUS, 1);
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

static void load_other_runtime(void) { EQ(dlopen("libamdhip64.so", RTLD_NOW) != NULL, 1); }

// As long as no GPU is in use, memory that the CPU can't read yet is the host's.
static void reserved(void) {
    load_other_runtime();
    int* mem = mmap(NULL, BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MPI_Win win = window_on(mem, COUNT);
    EQ(mprotect(mem, BYTES, PROT_READ | PROT_WRITE), 0);
    MPI_Win_fence(0, win);
    MPI_Put(&rank, 1, MPI_INT, NEXT, 0, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    EQ(mem[0], PREVIOUS);
    MPI_Win_free(&win);
}

// Memory of another vendor's, which the CPU can't read, is refused in every role.
static void unreachable(void) {
    int *mem = filled(HOST, COUNT, -1, 0), value = rank, old;
    int* theirs = mmap(NULL, BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MPI_Win win = window_on(mem, COUNT), never;
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, win);
    MPI_Put(&value, 1, MPI_INT, rank, 1, 1, MPI_INT, win);
    load_other_runtime();
    if (rank == 0) {
        const int codes[] = {MPI_Put(theirs, 1, MPI_INT, rank, 0, 1, MPI_INT, win),
                             MPI_Fetch_and_op(&value, theirs, MPI_INT, NEXT, 0, MPI_SUM, win),
                             MPI_Compare_and_swap(&value, theirs, &old, MPI_INT, NEXT, 0, win)};
        for (int i = 0; i < 3; i++) EQ(error_class(codes[i]), MPI_ERR_UNSUPPORTED_OPERATION);
    }
    EQ(MPI_Put(mem + 2, 1, MPI_INT, NEXT, 3, 1, MPI_INT, win), MPI_SUCCESS);
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    const int code =
        MPI_Win_create(rank == 0 ? theirs : mem, BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &never);
    EQ(error_class(code), MPI_ERR_UNSUPPORTED_OPERATION);
}

static void other_vendor(void) {
    int* mem = filled(HOST, COUNT, 0, 0);
    say_who_serves(mem, NULL);
    if (rank == 1) load_other_runtime();
    say_who_serves(mem, NULL);
    say_who_serves(mem, "system");
}

static void host_and_device_windows(void) {
    start_device();
    say_who_serves(allocate(HOST, BYTES), NULL);
    say_who_serves(allocate(DEVICE, BYTES), NULL);
}

// A mistake, for the checker to find.
static void changed_too_soon(void) {
    start_device();
    int *mem = filled(DEVICE, COUNT, 0, 0), *out = filled(DEVICE, COUNT, 1, 0);
    MPI_Win win = window_on(mem, COUNT);
    MPI_Win_fence(0, win);
    if (rank == 0) MPI_Put(out, COUNT, MPI_INT, NEXT, 0, COUNT, MPI_INT, win);
    fill(out + COUNT - 1, 1, 2, 0);
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
}

int main(int argc, char** argv) {
    static const struct {
        const char* name;
        void (*run)(void);
    } parts[] = {{"ipc", ipc},
                 {"scattered", scattered},
                 {"overrun", overrun},
                 {"reserved", reserved},
                 {"unreachable", unreachable},
                 {"other_vendor", other_vendor},
                 {"host_and_device_windows", host_and_device_windows},
                 {"changed_too_soon", changed_too_soon}};
    int found = 0;
    start_mpi(2, MPI_THREAD_SINGLE);
    for (size_t i = 0; argc == 2 && i < sizeof parts / sizeof *parts; i++)
        if (!strcmp(argv[1], parts[i].name)) found++, parts[i].run();
    EQ(found, 1);
    return finish();
}
