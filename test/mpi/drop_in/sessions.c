// sessions alone|outliving|threads: windows on a Session's communicator are served, whatever
// becomes of the World model. It needs MPI-4's Sessions.
// ranks: 2
#include <pthread.h>

#include "test/mpi/check.h"

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
enum { THREADS = 3, ROUNDS = 1000 };

typedef struct {
    MPI_Session session;
    MPI_Comm comm;
} Model;

static Model open_session(const char* thread_level) {
    Model model;
    MPI_Info info;
    MPI_Group group;
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", thread_level);
    MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &model.session);
    MPI_Info_free(&info);
    MPI_Group_from_session_pset(model.session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &model.comm);
    MPI_Group_free(&group);
    MPI_Comm_rank(model.comm, &rank);
    return model;
}

static void close_session(Model* model) {
    MPI_Comm_free(&model->comm);
    MPI_Session_finalize(&model->session);
}

static MPI_Win open_window(MPI_Comm comm) {
    static long cells[16];
    static int used;
    MPI_Win win;
    MPI_Win_create(&cells[used++], sizeof(long), 1, MPI_INFO_NULL, comm, &win);
    EQ(is_farsides(win), true);
    return win;
}

// With a request, and a datatype that has to be decoded.
static void* count_up(void* window) {
    MPI_Win win = *(MPI_Win*)window;
    MPI_Datatype type;
    MPI_Type_contiguous(1, MPI_LONG, &type);
    MPI_Type_commit(&type);
    MPI_Win_lock_all(0, win);
    for (long round = 0, one = 1, before = 0; round < ROUNDS; round++) {
        MPI_Request request;
        MPI_Rget_accumulate(&one, 1, MPI_LONG, &before, 1, MPI_LONG, 1 - rank, 0, 1, type, MPI_SUM,
                            win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        EQ(before, round);
    }
    MPI_Win_unlock_all(win);
    MPI_Type_free(&type);
    return NULL;
}

static void use(MPI_Win win) {
    count_up(&win);
    MPI_Win_free(&win);
}

int main(int count, char** arguments) {
    const char* mode = count > 1 ? arguments[1] : "alone";
    if (strcmp(mode, "alone") == 0) {
        Model first = open_session("MPI_THREAD_SINGLE");
        use(open_window(first.comm));
        Model second = open_session("MPI_THREAD_SINGLE");
        MPI_Win win = open_window(second.comm);
        close_session(&first);
        use(win);
        close_session(&second);
    } else if (strcmp(mode, "outliving") == 0) {
        start(2, MPI_THREAD_SINGLE);
        use(open_window(MPI_COMM_WORLD));
        Model model = open_session("MPI_THREAD_SINGLE");
        MPI_Win win = open_window(model.comm);
        MPI_Finalize();
        use(win);
        use(open_window(model.comm));
        close_session(&model);
    } else {
        start(2, MPI_THREAD_SINGLE);
        use(open_window(MPI_COMM_WORLD));
        Model model = open_session("MPI_THREAD_MULTIPLE");
        MPI_Info info;
        char level[64] = "";
        int found = 0, room = sizeof level;
        MPI_Session_get_info(model.session, &info);
        MPI_Info_get_string(info, "thread_level", &room, level, &found);
        MPI_Info_free(&info);
        const int threads = strcmp(level, "MPI_THREAD_MULTIPLE") == 0 ? THREADS : 1;
        MPI_Win wins[THREADS];
        pthread_t ids[THREADS];
        for (int i = 0; i < threads; i++) wins[i] = open_window(model.comm);
        for (int i = 1; i < threads; i++) pthread_create(&ids[i], NULL, count_up, &wins[i]);
        count_up(&wins[0]);
        for (int i = 1; i < threads; i++) pthread_join(ids[i], NULL);
        for (int i = 0; i < threads; i++) MPI_Win_free(&wins[i]);
        close_session(&model);
        MPI_Finalize();
    }
    if (rank == 0 && !failures) (void)fputs("ok\n", stdout);
    return failures != 0;
}
#else
int main(void) { return 77; }
#endif
