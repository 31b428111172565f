// plugin LIBRARY: loads a library, puts, and closes it, again and again. Each load must start
// afresh. The library's constructor raises SIGUSR1, and so waits for a thread that makes one-sided
// calls while the loader is locked.
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>

#include "test/mpi/check.h"

static MPI_Win win;
static int turn;

static void* put_turn(void* unused) {
    MPI_Win_fence(0, win);
    MPI_Put(&turn, 1, MPI_INT, (rank + 1) % ranks, 0, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    return unused;
}

// NOLINTBEGIN(bugprone-signal-handler,cert-msc54-cpp,cert-sig30-c): the signal is synchronous
static void on_load(int signal_number) {
    pthread_t thread;
    EQ(signal_number, SIGUSR1);
    EQ(pthread_create(&thread, NULL, put_turn, NULL), 0);
    pthread_join(thread, NULL);
}
// NOLINTEND(bugprone-signal-handler,cert-msc54-cpp,cert-sig30-c)

int main(int count, char** arguments) {
    start(ANY_RANKS, MPI_THREAD_SERIALIZED);
    EQ(count, 2);
    int* cell = NULL;
    MPI_Win_allocate(sizeof(int), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &cell, &win);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_load}, NULL);
    for (turn = 1; turn <= 20; turn++) {
        void* library = dlopen(arguments[1], RTLD_NOW);
        int (*count_calls)(void) = dlsym(library, "count");
        EQ(count_calls(), 1);
        EQ(*cell, turn);
        EQ(dlsym(library, "missing") == NULL, 1);
        put_turn(NULL);
        EQ(dlerror() != NULL, 1);
        dlclose(library);
    }
    MPI_Win_free(&win);
    return finish();
}
