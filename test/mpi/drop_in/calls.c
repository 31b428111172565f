// Less common ways to call: through the MPI library's own handle, with unusual numbers, from
// callbacks, from threads beside the tool interface, and by polling while a send is pending.
// ranks: 2
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include "test/mpi/cells.h"
#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

static Cells cells;

static void calls_found_on_the_library(void) {
    Dl_info library;
    dladdr(dlsym(RTLD_DEFAULT, "MPI_Get_processor_name"), &library);
    void* handle = dlopen(library.dli_fname, RTLD_NOW);
    __typeof__(MPI_Put)* put = dlsym(handle, "MPI_Put");
    __typeof__(MPI_Win_fence)* fence = dlsym(handle, "PMPI_Win_fence");
    const long seven = 7;
    cells = open_cells(1);
    fence(0, cells.win);
    put(&seven, 1, MPI_LONG, 1 - rank, 0, 1, MPI_LONG, cells.win);
    fence(0, cells.win);
    EQ(cells.mine[0], 7);
    close_cells(&cells);
}

// Whatever the format, a sum is what the MPI's own would be, or else the MPI refuses it too.
static void sum_is_the_mpis(MPI_Datatype type) {
    _Alignas(32) unsigned char operand[32], expected[32];
    int size = 0;
    if (type == MPI_DATATYPE_NULL || MPI_Type_size(type, &size) != MPI_SUCCESS || size == 0) return;
    // Normal numbers of about 1 in each floating-point format, and integers that carry.
    for (int at = 0; at < 32; at++) operand[at] = expected[at] = at % 2 == 0 ? 0xF0 + at / 2 : 0x3F;
    for (int at = 7; size >= 16 && at < 32; at += 16) operand[at] = expected[at] = 0xBF;
    cells = open_cells(4);
    memcpy(cells.mine, expected, sizeof expected);
    MPI_Win_fence(0, cells.win);
    if (MPI_Reduce_local(operand, expected, 1, type, MPI_SUM) == MPI_SUCCESS)
        MPI_Accumulate(operand, 1, type, 1 - rank, 0, 1, type, MPI_SUM, cells.win);
    MPI_Win_fence(0, cells.win);
    if (memcmp(cells.mine, expected, size) != 0) EQ(size, 0);
    close_cells(&cells);
}

static void unusual_numbers(void) {
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Datatype type;
    for (int digits = 18; digits <= 33; digits += 15) {
        if (MPI_Type_create_f90_real(digits, MPI_UNDEFINED, &type) == MPI_SUCCESS)
            sum_is_the_mpis(type);
        if (MPI_Type_create_f90_complex(digits, MPI_UNDEFINED, &type) == MPI_SUCCESS)
            sum_is_the_mpis(type);
    }
#ifdef MPI_INTEGER16
    sum_is_the_mpis(MPI_INTEGER16);
#endif
#ifdef MPI_REAL16
    sum_is_the_mpis(MPI_REAL16);
#endif
#ifdef MPIX_C_FLOAT16
    sum_is_the_mpis(MPIX_C_FLOAT16);
#endif
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}

static void* add_ones(void* unused) {
    for (int turn = 0; turn < 300; turn++) fetch_cell(&cells, 1 - rank, 0, MPI_SUM, 1);
    return unused;
}

static void threads_beside_the_tool_interface(void) {
    int level;
    pthread_t other;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &level);
    MPI_T_finalize();
    cells = open_cells(1);
    MPI_Win_lock_all(0, cells.win);
    pthread_create(&other, NULL, add_ones, NULL);
    add_ones(NULL);
    pthread_join(other, NULL);
    EQ(read_cell(&cells, 1 - rank, 0), 600);
    MPI_Win_unlock_all(cells.win);
    close_cells(&cells);
}

// Rank 1 raises the flag once it has a message that needs many turns of rank 0's MPI.
static void slow_polls_move_a_send(bool by_request, int owner) {
    enum { BLOCKS = 1 << 14, BLOCK = 64, MOST_POLLS = 2000 };
    static char data[BLOCKS][2 * BLOCK];
    MPI_Datatype face;
    MPI_Type_vector(BLOCKS, BLOCK, 2 * BLOCK, MPI_CHAR, &face);
    MPI_Type_commit(&face);
    cells = open_cells(1);
    MPI_Win_lock_all(0, cells.win);
    if (rank == 1) {
        MPI_Recv(data, 1, face, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        fetch_cell(&cells, owner, 0, MPI_REPLACE, 1);
    } else {
        MPI_Request send, get;
        for (int i = 0; i < 10000; i++) MPI_Win_flush(0, cells.win);
        MPI_Isend(data, 1, face, 1, 0, MPI_COMM_WORLD, &send);
        long flag = 0;
        for (int poll = 0; !flag && poll < MOST_POLLS; poll++) {
            if (by_request) {
                MPI_Rget(&flag, 1, MPI_LONG, owner, 0, 1, MPI_LONG, cells.win, &get);
                MPI_Wait(&get, MPI_STATUS_IGNORE);
            } else {
                flag = read_cell(&cells, owner, 0);
            }
            usleep(1000);
        }
        EQ(flag, 1);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
    }
    MPI_Win_unlock_all(cells.win);
    close_cells(&cells);
    MPI_Type_free(&face);
}

static void info_has_the_memory_kinds(void) {
    char kinds[2][256] = {"", ""};
    int found;
    MPI_Info infos[2];
    cells = open_cells(1);
    MPI_Comm_get_info(MPI_COMM_WORLD, &infos[0]);
    MPI_Win_get_info(cells.win, &infos[1]);
    for (int i = 0; i < 2; i++) {
        MPI_Info_get(infos[i], "mpi_memory_alloc_kinds", 255, kinds[i], &found);
        MPI_Info_free(&infos[i]);
    }
    if (kinds[0][0] != 0) EQ(strcmp(kinds[0], kinds[1]), 0);
    close_cells(&cells);
}

#ifdef MPICH_VERSION  // where a window still works in these callbacks
static int last_epoch(MPI_Win win, int key, void* value, void* state) {
    (void)key, (void)value, (void)state;
    long result = -1;
    MPI_Request request;
    MPI_Win_lock_all(0, win);
    MPI_Rget(&result, 1, MPI_LONG, 1 - rank, 0, 1, MPI_LONG, win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Win_unlock_all(win);
    if (result != 0) MPI_Abort(MPI_COMM_WORLD, 3);
    return MPI_SUCCESS;
}

static int last_window(MPI_Comm comm, int key, void* value, void* state) {
    (void)comm, (void)value, (void)state;
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, last_epoch, &key, NULL);
    MPI_Win_set_attr(cells.win, key, NULL);
    close_cells(&cells);
    return MPI_SUCCESS;
}
#endif

int main(void) {
    start(2, MPI_THREAD_MULTIPLE);
    flavor = HEAP;
    threads_beside_the_tool_interface();
    calls_found_on_the_library();
    unusual_numbers();
    slow_polls_move_a_send(false, 0);
    slow_polls_move_a_send(true, 1);
    info_has_the_memory_kinds();
#ifdef MPICH_VERSION
    int key;
    cells = open_cells(1);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, last_window, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_WORLD, key, NULL);
#endif
    return finish();
}
