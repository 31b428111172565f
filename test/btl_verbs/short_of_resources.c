// verbs-shortages
//
// All pairs of ranks send, put and get, on an adapter that is made to fall short. With PAIRS=N, a
// process can create N reliable queue pairs in its life. With DEAD=ADAPTER, that one looks active
// and delivers nothing; DEAD_RANK=R confines that to one rank. The functions below stand before
// libibverbs' own.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>

#include "test/mpi/check.h"

#define OWN(name) ((__typeof__(&name))dlsym(dlopen("libibverbs.so.1", RTLD_NOW), #name))

enum { BLOCK = 4096, ROUNDS = 3 };

static int drop(struct ibv_qp* pair, struct ibv_send_wr* work, struct ibv_send_wr** refused) {
    (void)pair, (void)work, (void)refused;
    return 0;
}

static bool is_set_to(const char* variable, const char* value) {
    const char* setting = getenv(variable);
    return setting && value && strcmp(setting, value) == 0;
}

#pragma GCC visibility push(default)
struct ibv_context* ibv_open_device(struct ibv_device* device) {
    struct ibv_context* context = OWN(ibv_open_device)(device);
    const bool here =
        !getenv("DEAD_RANK") || is_set_to("DEAD_RANK", getenv("OMPI_COMM_WORLD_RANK"));
    if (context && here && is_set_to("DEAD", device->name)) context->ops.post_send = drop;
    return context;
}

struct ibv_qp* ibv_create_qp(struct ibv_pd* domain, struct ibv_qp_init_attr* shape) {
    static long made;
    const char* most = getenv("PAIRS");
    if (shape->qp_type == IBV_QPT_RC && most && ++made > strtol(most, NULL, 10)) {
        errno = ENOMEM;
        return NULL;
    }
    return OWN(ibv_create_qp)(domain, shape);
}
#pragma GCC visibility pop

static int wrong_bytes(const char* block, int value) {
    int wrong = 0;
    for (int i = 0; i < BLOCK; ++i) wrong += block[i] != (char)value;
    return wrong;
}

static void send_to_all(int round) {
    char* out = malloc((size_t)ranks * BLOCK);
    char* in = malloc((size_t)ranks * BLOCK);
    memset(out, round + rank, (size_t)ranks * BLOCK);
    MPI_Alltoall(out, BLOCK, MPI_BYTE, in, BLOCK, MPI_BYTE, MPI_COMM_WORLD);
    for (int peer = 0; peer < ranks; ++peer) EQ(wrong_bytes(in + peer * BLOCK, round + peer), 0);
    free(out);
    free(in);
}

static void put_and_get_back(int round, MPI_Win win) {
    char out[BLOCK];
    char in[BLOCK];
    for (int step = 1; step < ranks; ++step) {
        const int target = (rank + step) % ranks;
        memset(out, round + step, BLOCK);
        MPI_Win_lock(MPI_LOCK_SHARED, target, 0, win);
        MPI_Put(out, BLOCK, MPI_BYTE, target, rank, BLOCK, MPI_BYTE, win);
        MPI_Win_flush(target, win);
        MPI_Get(in, BLOCK, MPI_BYTE, target, rank, BLOCK, MPI_BYTE, win);
        MPI_Win_unlock(target, win);
        EQ(wrong_bytes(in, round + step), 0);
    }
}

/// With an argument, there is no window.
int main(int argc, char** argv) {
    (void)argv;
    start(ANY_RANKS, MPI_THREAD_SINGLE);
    send_to_all(0);
    if (argc > 1) return finish();

    MPI_Win win;
    flavor = HEAP;
    char* base = make_window((MPI_Aint)ranks * BLOCK, BLOCK, MPI_COMM_WORLD, &win);
    for (int round = 1; round <= ROUNDS; ++round) {
        put_and_get_back(round, win);
        send_to_all(round);
    }
    free_window(base, &win);
    return finish();
}
