/* Times one-sided operations on GPU memory between two ranks, on any MPI-3 library.
 *
 *   mpirun -np 2 ./device_yardstick OPERATION BUFFER WINDOW [MOST-BYTES]
 *
 * OPERATION is put, get, accumulate, fetch_add or column; or bare, which is one cuMemcpyAsync and a
 * wait within rank 0. BUFFER and WINDOW are host, pinned or device. Prints "BYTES NANOSECONDS" for
 * each size up to 64 MiB: the median time of an operation and its flush. Each size is checked, and
 * a wrong value aborts the job. */
#include "../test/device/device.h"

enum { BATCHES = 5, TARGET = 1, STRIDE = 4, LONGEST_COLUMN = 1 << 16 };
typedef enum { PUT, GET, ACCUMULATE, FETCH_ADD, COLUMN, BARE, OPERATIONS } Operation;
static const char* const operation_names[] = {"put",       "get",    "accumulate",
                                              "fetch_add", "column", "bare"};
static const int sizes[] = {8, 4 << 10, 256 << 10, 4 << 20, 64 << 20};
static const double batch_seconds = 0.02;

static Operation operation;
static MPI_Win win;
static MPI_Datatype column;
static int *buffer, *window, *old;
static int count;

static void run_once(void) {
    switch (operation) {
        case PUT: MPI_Put(buffer, count, MPI_INT, TARGET, 0, count, MPI_INT, win); break;
        case GET: MPI_Get(buffer, count, MPI_INT, TARGET, 0, count, MPI_INT, win); break;
        case COLUMN: MPI_Put(buffer, count, MPI_INT, TARGET, 0, 1, column, win); break;
        case ACCUMULATE:
            MPI_Accumulate(buffer, count, MPI_INT, TARGET, 0, count, MPI_INT, MPI_SUM, win);
            break;
        case FETCH_ADD: MPI_Fetch_and_op(buffer, old, MPI_LONG, TARGET, 0, MPI_SUM, win); break;
        default: copy(window, buffer, count * sizeof(int)); return;
    }
    MPI_Win_flush(TARGET, win);
}

static double time_batch(long calls) {
    const double start = MPI_Wtime();
    for (long i = 0; i < calls; i++) run_once();
    return MPI_Wtime() - start;
}

static int ascending(const void* a, const void* b) {
    return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

/* Returns the median seconds of a call, and says how many calls there were in all. */
static double time_calls(int* total) {
    double seconds[BATCHES];
    long calls = 1;
    MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, win);
    time_batch(1); /* connections, handles and pinned buffers are made here */
    for (*total = 2; time_batch(calls) < batch_seconds / 2; *total += (int)calls) calls *= 2;
    for (int i = 0; i < BATCHES; i++) seconds[i] = time_batch(calls) / (double)calls;
    *total += BATCHES * (int)calls;
    MPI_Win_unlock(TARGET, win);
    qsort(seconds, BATCHES, sizeof *seconds, ascending);
    return seconds[BATCHES / 2];
}

/* The buffer held ones, and the window twos. */
static void check(int calls) {
    const int adds = operation == ACCUMULATE || operation == FETCH_ADD;
    if (operation == GET) {
        if (rank == 0) HOLDS(buffer, count, 2, 0);
    } else if (operation == COLUMN) {
        int* values = read_back(window, count * STRIDE);
        for (int i = 0; rank == TARGET && i < count * STRIDE; i++)
            EQ(values[i], i % STRIDE ? 2 : 1);
        free(values);
    } else if (rank == (operation == BARE ? 0 : TARGET)) {
        HOLDS(window, count, adds ? 2 + calls : 1, 0);
    }
    if (operation == FETCH_ADD && rank == 0) HOLDS(old, count, 1 + calls, 0);
    if (failures) MPI_Abort(MPI_COMM_WORLD, 1);
}

static void measure(int bytes, Kind buffer_kind, Kind window_kind) {
    count = bytes / (int)sizeof(int);
    const int span = operation == COLUMN ? count * STRIDE : count;
    int calls = 0;
    buffer = filled(buffer_kind, count, 1, 0);
    old = filled(buffer_kind, 2, 0, 0);
    window = filled(window_kind, span, 2, 0);
    MPI_Type_vector(count, 1, STRIDE, MPI_INT, &column);
    MPI_Type_commit(&column);
    win = window_on(window, span);
    const double seconds = rank == 0 ? time_calls(&calls) : 0;
    MPI_Bcast(&calls, 1, MPI_INT, 0, MPI_COMM_WORLD);
    MPI_Win_free(&win);
    check(calls);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) printf("%d %.0f\n", bytes, 1e9 * seconds);
    fflush(stdout);
    MPI_Type_free(&column);
    release(buffer_kind, buffer), release(buffer_kind, old), release(window_kind, window);
}

static int index_of(const char* name, const char* const* names, int how_many) {
    while (how_many-- > 0 && strcmp(names[how_many], name) != 0) continue;
    return how_many;
}

int main(int argc, char** argv) {
    const int chosen = argc < 4 ? -1 : index_of(argv[1], operation_names, OPERATIONS);
    const int buffer_kind = argc < 4 ? -1 : index_of(argv[2], kind_names, MANAGED);
    const int window_kind = argc < 4 ? -1 : index_of(argv[3], kind_names, MANAGED);
    if (chosen < 0 || buffer_kind < 0 || window_kind < 0) {
        fputs(
            "usage: mpirun -np 2 device_yardstick put|get|accumulate|fetch_add|column|bare\n"
            "           host|pinned|device host|pinned|device [MOST-BYTES]\n",
            stderr);
        return 2;
    }
    operation = chosen;
    long most = argc > 4 ? strtol(argv[4], NULL, 10) : INT32_MAX;
    if (operation == FETCH_ADD) most = sizeof(long);
    if (operation == COLUMN && most > LONGEST_COLUMN * (long)sizeof(int))
        most = LONGEST_COLUMN * sizeof(int);
    start(2, MPI_THREAD_SINGLE);
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes && sizes[i] <= most; i++)
        measure(sizes[i], buffer_kind, window_kind);
    return finish();
}
