// Attributes, info, groups, wrong arguments and the end of a window's life, on any number of ranks.

#include "test/mpi/calls/check.h"

static int next;

// What a profiling tool would see: the program itself makes none of these calls.
static int calls_seen_by_tools;

int MPI_Allreduce(const void* in, void* out, int count, MPI_Datatype type, MPI_Op op,
                  MPI_Comm comm) {
    ++calls_seen_by_tools;
    return PMPI_Allreduce(in, out, count, type, op, comm);
}

int MPI_Allgather(const void* in, int in_count, MPI_Datatype in_type, void* out, int out_count,
                  MPI_Datatype out_type, MPI_Comm comm) {
    ++calls_seen_by_tools;
    return PMPI_Allgather(in, in_count, in_type, out, out_count, out_type, comm);
}

static int count_copy(MPI_Comm comm, int key, void* state, void* in, void* out, int* copied) {
    (void)comm, (void)key, (void)state, (void)in, (void)out;
    ++calls_seen_by_tools;
    *copied = 0;
    return MPI_SUCCESS;
}

static void* attribute(MPI_Win win, int key) {
    void* value = NULL;
    int found = 0;
    MPI_Win_get_attr(win, key, &value, &found);
    EQ(found, 1);
    return value;
}

static void attributes(void) {
    for (int flavor = 0; flavor < FLAVORS; ++flavor) {
        struct window window = open_window(flavor, 5);
        EQ(*(int*)attribute(window.win, MPI_WIN_MODEL), MPI_WIN_UNIFIED);
        EQ(attribute(window.win, MPI_WIN_BASE), flavor == DYNAMIC ? MPI_BOTTOM : window.memory);
        close_window(&window);
    }
}

/// "absent" if the window doesn't report the key.
static const char* hint(MPI_Win win, const char* key) {
    static char value[MPI_MAX_INFO_VAL + 1];
    MPI_Info info;
    int found = 0;
    MPI_Win_get_info(win, &info);
    MPI_Info_get(info, key, MPI_MAX_INFO_VAL, value, &found);
    MPI_Info_free(&info);
    return found ? value : "absent";
}

static void set_hint(MPI_Win win, const char* key, const char* value) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    EQ(MPI_Win_set_info(win, info), MPI_SUCCESS);
    MPI_Info_free(&info);
}

static MPI_Win window_with_hint(const char* key, const char* value) {
    MPI_Info info;
    MPI_Win win;
    void* memory = NULL;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    MPI_Win_allocate_shared(8, 1, info, MPI_COMM_WORLD, &memory, &win);
    MPI_Info_free(&info);
    record_errors(win);
    return win;
}

static void hints_at_creation(void) {
    static const char* const typed_and_reported[][3] = {
        {"no_locks", "TRUE", "true"},
        {"no_locks", "perhaps", "false"},
        {"same_size", " 1 ", "true"},
        {"same_disp_unit", "Yes", "true"},
        {"alloc_shared_noncontig", "on", "true"},
        {"acc_single_intrinsic", "true", "true"},
        {"accumulate_ordering", "None", "none"},
        {"accumulate_ordering", "WAW, rar", "rar,waw"},
        {"accumulate_ordering", "none,rar", "rar,raw,war,waw"},
        {"accumulate_ops", " same_op", "same_op"},
        {"accumulate_ops", "any_op", "same_op_no_op"},
        {"colour", "blue", "absent"},
    };
    for (size_t i = 0; i < sizeof typed_and_reported / sizeof *typed_and_reported; ++i) {
        const char* const* row = typed_and_reported[i];
        MPI_Win win = window_with_hint(row[0], row[1]);
        SAME_TEXT(hint(win, row[0]), row[2]);
        MPI_Win_free(&win);
    }
}

static void hints_later(void) {
    MPI_Win win = window_with_hint("no_locks", "true");
    set_hint(win, "no_locks", "false");
    SAME_TEXT(hint(win, "no_locks"), "false");
    EQ(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, win), MPI_SUCCESS);
    EQ(MPI_Win_unlock(next, win), MPI_SUCCESS);
    set_hint(win, "no_locks", "true");

    set_hint(win, "accumulate_ordering", "none");
    set_hint(win, "colour", "blue");
    set_hint(win, "acc_single_intrinsic", "true");
    SAME_TEXT(hint(win, "accumulate_ordering"), "none");
    SAME_TEXT(hint(win, "colour"), "absent");
    // Open MPI's own MPI_Win_set_info drops a key whose value is refused.
    const char* refused = hint(win, "acc_single_intrinsic");
    SAME_TEXT(strcmp(refused, "absent") == 0 ? "false" : refused, "false");
    SAME_TEXT(hint(win, "no_locks"), "true");
    MPI_Win_free(&win);
}

static void windows_keep_their_own_hints(void) {
    MPI_Win changed = window_with_hint("colour", "blue");
    MPI_Win untouched = window_with_hint("colour", "blue");
    set_hint(changed, "colour", "red");
    set_hint(changed, "same_size", "true");
    SAME_TEXT(hint(changed, "same_size"), "true");
    SAME_TEXT(hint(changed, "accumulate_ops"), "same_op_no_op");
    MPI_Win_free(&changed);
    SAME_TEXT(hint(untouched, "same_size"), "false");
    SAME_TEXT(hint(untouched, "colour"), "absent");

    MPI_Win kept = untouched;
    MPI_Win_lock_all(0, untouched);
    RAISES(MPI_Win_free(&untouched), MPI_ERR_RMA_SYNC, kept);
    MPI_Win_unlock_all(untouched);
    SAME_TEXT(hint(untouched, "accumulate_ordering"), "rar,raw,war,waw");
    MPI_Win_free(&untouched);
}

static MPI_Group world_member(int member) {
    MPI_Group world;
    MPI_Group one;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &member, &one);
    MPI_Group_free(&world);
    return one;
}

/// The groups come from MPI_COMM_WORLD, whose order the window may not share.
static void ring_of_groups(int reversed) {
    MPI_Comm comm;
    MPI_Win win;
    long* memory = NULL;
    MPI_Comm_split(MPI_COMM_WORLD, 0, reversed ? -rank : rank, &comm);
    MPI_Win_allocate(sizeof(long), 1, MPI_INFO_NULL, comm, &memory, &win);
    MPI_Comm_free(&comm);
    const int previous = (rank + ranks - 1) % ranks;
    MPI_Group origin = world_member(previous);
    MPI_Group target = world_member(next);
    const long mine = 100 + rank;
    MPI_Win_post(origin, 0, win);
    MPI_Win_start(target, 0, win);
    MPI_Put(&mine, 1, MPI_LONG, reversed ? ranks - 1 - next : next, 0, 1, MPI_LONG, win);
    MPI_Win_complete(win);
    for (int done = 0; !done;) MPI_Win_test(win, &done);
    EQ(*memory, 100 + previous);
    MPI_Group_free(&origin);
    MPI_Group_free(&target);
    MPI_Win_free(&win);
}

static void wrong_groups(void) {
    MPI_Win win;
    MPI_Win_create(NULL, 0, 1, MPI_INFO_NULL, MPI_COMM_SELF, &win);
    record_errors(win);
    RAISES(MPI_Win_post(MPI_GROUP_NULL, 0, win), MPI_ERR_GROUP, win);
    MPI_Group stranger = world_member(next);
    if (next != rank) RAISES(MPI_Win_start(stranger, 0, win), MPI_ERR_GROUP, win);
    MPI_Group_free(&stranger);
    EQ(MPI_Win_post(MPI_GROUP_EMPTY, 0, win), MPI_SUCCESS);
    EQ(MPI_Win_wait(win), MPI_SUCCESS);
    MPI_Win_free(&win);
}

static void own_reduction(void* in, void* out, int* count, MPI_Datatype* type) {
    (void)in, (void)out, (void)count, (void)type;
    abort();
}

static void wrong_arguments(void) {
    struct window window = open_window(ALLOCATE, 2);
    MPI_Win win = window.win;
    long data[3] = {7, 7, 7};
    long result = -1;
    MPI_Op own;
    MPI_Datatype uncommitted;
    MPI_Request request;
    MPI_Op_create(own_reduction, 1, &own);
    MPI_Type_contiguous(1, MPI_LONG, &uncommitted);

    RAISES(MPI_Put(data, 1, MPI_LONG, next, 0, 1, MPI_LONG, win), MPI_ERR_RMA_SYNC, win);
    MPI_Win_lock_all(0, win);
    RAISES(MPI_Put(data, 2, MPI_LONG, next, 0, 1, MPI_LONG, win), MPI_ERR_TRUNCATE, win);
    RAISES(MPI_Rput(data, 3, MPI_LONG, next, 0, 3, MPI_LONG, win, &request), MPI_ERR_RMA_RANGE,
           win);
    EQ(request == MPI_REQUEST_NULL, 1);
    RAISES(MPI_Rput(data, 1, MPI_LONG, next, 0, 1, MPI_LONG, win, NULL), MPI_ERR_ARG, win);
    RAISES(MPI_Fetch_and_op(data, &result, MPI_LONG, next, 0, own, win), MPI_ERR_OP, win);
    RAISES(MPI_Fetch_and_op(data, &result, MPI_LONG, next, 0, MPI_OP_NULL, win), MPI_ERR_OP, win);
    RAISES(MPI_Fetch_and_op(data, &result, MPI_DOUBLE, next, 0, MPI_BOR, win), MPI_ERR_OP, win);
    const MPI_Datatype wrong_types[] = {MPI_DATATYPE_NULL, (MPI_Datatype)0, uncommitted};
    for (int i = 0; i < 3; ++i) {
        RAISES(MPI_Get_accumulate(data, 1, MPI_LONG, &result, 1, wrong_types[i], next, 0, 1,
                                  MPI_LONG, MPI_SUM, win),
               MPI_ERR_TYPE, win);
    }
    RAISES(MPI_Get_accumulate(data, 1, MPI_LONG, &result, -1, MPI_LONG, next, 0, 1, MPI_LONG,
                              MPI_SUM, win),
           MPI_ERR_COUNT, win);
    RAISES(MPI_Win_flush(ranks, win), MPI_ERR_RANK, win);
    RAISES(MPI_Win_attach(win, data, 8), MPI_ERR_RMA_FLAVOR, win);
    EQ(result, -1);

    EQ(MPI_Win_flush(MPI_PROC_NULL, win), MPI_SUCCESS);
    EQ(MPI_Win_flush_local(MPI_PROC_NULL, win), MPI_SUCCESS);
    MPI_Get_accumulate(NULL, 5, MPI_DATATYPE_NULL, &result, 1, MPI_LONG, next, 0, 1, MPI_LONG,
                       MPI_NO_OP, win);
    MPI_Win_unlock_all(win);
    EQ(result, 0);
    MPI_Op_free(&own);
    MPI_Type_free(&uncommitted);
    close_window(&window);

    window = open_window(DYNAMIC, 2);
    RAISES(MPI_Win_attach(window.win, data, -8), MPI_ERR_SIZE, window.win);
    RAISES(MPI_Win_attach(window.win, window.memory + 1, 8), MPI_ERR_RMA_ATTACH, window.win);
    close_window(&window);
}

/// Open MPI's binding lets this displacement unit through.
static void one_rank_cannot_make_the_window(void) {
    MPI_Comm comm;
    MPI_Win win;
    void* memory = NULL;
    MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &comm);
    record_comm_errors(comm);
    RAISES(
        MPI_Win_allocate_shared(8, rank == ranks - 1 ? -3 : 1, MPI_INFO_NULL, comm, &memory, &win),
        MPI_ERR_DISP, MPI_WIN_NULL);
    EQ(win == MPI_WIN_NULL, 1);
    EQ(MPI_Win_allocate_shared(8, 1, MPI_INFO_NULL, comm, &memory, &win), MPI_SUCCESS);
    MPI_Win_free(&win);
    MPI_Comm_free(&comm);
}

static void refused_free(void) {
    struct window window = open_window(ALLOCATE, 1);
    MPI_Win win = window.win;
    const MPI_Fint fortran_handle = MPI_Win_c2f(win);
    const long value = 42;
    set_hint(win, "same_size", "true");
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, win);
    for (int i = 0; i < 2; ++i) RAISES(MPI_Win_free(&window.win), MPI_ERR_RMA_SYNC, win);
    EQ(MPI_Win_f2c(fortran_handle) == win, 1);
    SAME_TEXT(hint(win, "same_size"), "true");
    MPI_Put(&value, 1, MPI_LONG, next, 0, 1, MPI_LONG, win);
    MPI_Win_unlock(next, win);
    EQ(MPI_Win_c2f(win), fortran_handle);
    MPI_Barrier(MPI_COMM_WORLD);
    EQ(window.memory[0], 42);
    close_window(&window);

#ifdef OPEN_MPI
    EQ(MPI_Win_f2c(fortran_handle) == NULL, 1);
#endif
}

static int finalize_callbacks;

/// As libraries do, to clean up within MPI_Finalize.
static int use_and_free(MPI_Comm comm, int key, void* value, void* state) {
    (void)comm, (void)key, (void)state;
    struct window* window = value;
    const long mine = 5;
    MPI_Win_fence(0, window->win);
    MPI_Put(&mine, 1, MPI_LONG, next, 0, 1, MPI_LONG, window->win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win);
    EQ(window->memory[0], 5);
    close_window(window);
    ++finalize_callbacks;
    return MPI_SUCCESS;
}

/// With an epoch open and a request never waited for.
static void leak_a_window(void) {
    static struct window window;
    static long fetched;
    MPI_Request request;
    window = open_window(CREATE, 1);
    MPI_Win_lock_all(0, window.win);
    MPI_Rget(&fetched, 1, MPI_LONG, next, 0, 1, MPI_LONG, window.win, &request);
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    next = (rank + 1) % ranks;
    int key = MPI_KEYVAL_INVALID;
    MPI_Comm_create_keyval(count_copy, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_WORLD, key, NULL);

    attributes();
    hints_at_creation();
    hints_later();
    windows_keep_their_own_hints();
    ring_of_groups(0);
    ring_of_groups(1);
    wrong_groups();
    wrong_arguments();
    one_rank_cannot_make_the_window();
    refused_free();
    EQ(calls_seen_by_tools, 0);

    struct window freed_late = open_window(CREATE, 1);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, use_and_free, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, &freed_late);
    leak_a_window();
    return finish() || finalize_callbacks != 1;
}
