// Ranks 0 and 1 make a known number of operations, and check them through MPI_T. Further ranks make
// no window. Arguments: the path that operations should take, or "abort" to end with an error that
// nothing handles.

#include <unistd.h>

#include "test/mpi/calls/check.h"

enum { KINDS = 6, PATHS = 3, NAP_MICROSECONDS = 50000 };
static const char* const kinds[KINDS] = {
    "put", "get", "accumulate", "get_accumulate", "fetch_and_op", "compare_and_swap"};
static const char* const paths[PATHS] = {"load_store", "rdma", "active_message"};
static const int operations[KINDS] = {11, 7, 5, 3, 2, 1};
static const int bytes_each[KINDS] = {32, 24, 16, 16, 8, 8};

static MPI_T_pvar_session session;

static MPI_T_pvar_handle handle_of(const char* name, int variable_class) {
    int index = -1;
    int count = 0;
    MPI_T_pvar_handle handle = MPI_T_PVAR_HANDLE_NULL;
    context = name;
    EQ(MPI_T_pvar_get_index(name, variable_class, &index), MPI_SUCCESS);
    EQ(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count), MPI_SUCCESS);
    EQ(count, 1);
    context = "";
    return handle;
}

static unsigned long long number_in(MPI_T_pvar_handle handle) {
    unsigned long long value = 12345;
    EQ(MPI_T_pvar_read(session, handle, &value), MPI_SUCCESS);
    return value;
}

static struct { MPI_T_pvar_handle operations, bytes; } traffic[KINDS][PATHS];

static void take_traffic_handles(void) {
    char name[80];
    for (int kind = 0; kind < KINDS; ++kind) {
        for (int path = 0; path < PATHS; ++path) {
            (void)snprintf(name, sizeof name, "osc_farside_%s_%s_operations", kinds[kind],
                           paths[path]);
            traffic[kind][path].operations = handle_of(name, MPI_T_PVAR_CLASS_COUNTER);
            (void)snprintf(name, sizeof name, "osc_farside_%s_%s_bytes", kinds[kind], paths[path]);
            traffic[kind][path].bytes = handle_of(name, MPI_T_PVAR_CLASS_AGGREGATE);
        }
    }
}

static void check_traffic(const char* path_taken) {
    for (int kind = 0; kind < KINDS; ++kind) {
        context = kinds[kind];
        for (int path = 0; path < PATHS; ++path) {
            const int wanted = strcmp(paths[path], path_taken) == 0 ? operations[kind] : 0;
            EQ(number_in(traffic[kind][path].operations), wanted);
            EQ(number_in(traffic[kind][path].bytes), wanted * bytes_each[kind]);
        }
    }
    context = "";
}

static void operate(int kind, int peer, MPI_Win win) {
    long data[4] = {0};
    long old[2];
    switch (kind) {
        case 0: MPI_Put(data, 4, MPI_LONG, peer, 0, 4, MPI_LONG, win); break;
        case 1: MPI_Get(data, 3, MPI_LONG, peer, 0, 3, MPI_LONG, win); break;
        case 2: MPI_Accumulate(data, 2, MPI_LONG, peer, 0, 2, MPI_LONG, MPI_MAX, win); break;
        case 3:
            MPI_Get_accumulate(data, 2, MPI_LONG, old, 2, MPI_LONG, peer, 0, 2, MPI_LONG, MPI_SUM,
                               win);
            break;
        case 4: MPI_Fetch_and_op(data, old, MPI_LONG, peer, 0, MPI_SUM, win); break;
        default: MPI_Compare_and_swap(data, data + 1, old, MPI_LONG, peer, 0, win);
    }
    MPI_Win_flush(peer, win);
}

/// Makes two errors: one that the engine finds, and one that never reaches it.
static void use_a_window(MPI_Comm pair, int fatal) {
    MPI_Win win;
    long* memory = NULL;
    long data[2] = {0};
    MPI_Win_allocate(4 * sizeof(long), sizeof(long), MPI_INFO_NULL, pair, &memory, &win);
    if (!fatal) record_errors(win);
    MPI_Win_lock_all(0, win);
    for (int kind = 0; kind < KINDS; ++kind) {
        for (int i = 0; i < operations[kind]; ++i) operate(kind, 1 - rank, win);
    }
    RAISES(MPI_Put(data, 1, MPI_LONG, 1 - rank, 4, 1, MPI_LONG, win), MPI_ERR_RMA_RANGE, win);
    RAISES(MPI_Fetch_and_op(data, data + 1, MPI_LONG, 0, 0, MPI_OP_NULL, win), MPI_ERR_OP, win);
    MPI_Win_unlock_all(win);

    // Rank 0 keeps rank 1 waiting.
    MPI_Group both;
    MPI_Group other;
    MPI_Comm_group(pair, &both);
    MPI_Group_excl(both, 1, &rank, &other);
    if (rank == 0) {
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, pair, MPI_STATUS_IGNORE);
        usleep(NAP_MICROSECONDS);
        MPI_Win_start(other, 0, win);
        MPI_Win_complete(win);
    } else {
        MPI_Win_post(other, 0, win);
        MPI_Send(NULL, 0, MPI_BYTE, 0, 0, pair);
        MPI_Win_wait(win);
    }
    MPI_Group_free(&both);
    MPI_Group_free(&other);
    MPI_Win_free(&win);
}

int main(int argc, char** argv) {
    if (argc != 2) return 2;
    int provided = 0;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    start(MPI_THREAD_SINGLE);
    // Only the component has MPI_T variables.
    const char* host = getenv("TEST_HOST");
    const int counts = !host || strcmp(host, "component") == 0;
    MPI_T_pvar_handle errors = MPI_T_PVAR_HANDLE_NULL, waiting = MPI_T_PVAR_HANDLE_NULL;
    MPI_T_pvar_session_create(&session);
    if (counts) {
        take_traffic_handles();
        errors = handle_of("osc_farside_errors", MPI_T_PVAR_CLASS_COUNTER);
        waiting = handle_of("osc_farside_wait_seconds", MPI_T_PVAR_CLASS_TIMER);
        check_traffic("none");
    }

    MPI_Comm pair;
    const int takes_part = ranks > 1 && rank < 2;
    MPI_Comm_split(MPI_COMM_WORLD, takes_part, 0, &pair);
    if (takes_part) use_a_window(pair, strcmp(argv[1], "abort") == 0);
    MPI_Comm_free(&pair);

    if (counts) {
        double seconds = -1;
        check_traffic(takes_part ? argv[1] : "none");
        EQ(number_in(errors), takes_part ? 2 : 0);
        EQ(MPI_T_pvar_read(session, waiting, &seconds), MPI_SUCCESS);
        if (rank == 1) EQ(seconds > 0, 1);
        if (!takes_part) EQ(seconds == 0, 1);
    }
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
    return finish();
}
