// Makes a window and polls it in a coroutine, whose first frame returns to no code at all.
#include <ucontext.h>

#include "test/mpi/check.h"

enum { WORDS = 15 << 10 };  // few enough that malloc takes them from the heap proper
static void** stack;
static ucontext_t scheduler;

static void coroutine(void) {
    void* const end = __builtin_return_address(0);
    for (int at = WORDS - 1; at > WORDS - 16; at--) {
        if (stack[at] == end) stack[at] = (void*)0x1234;
    }
    MPI_Win win;
    int* cell = NULL;
    MPI_Win_allocate(sizeof(int), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &cell, &win);
    MPI_Win_lock_all(0, win);
    *cell = rank;
    MPI_Win_sync(win);
    MPI_Barrier(MPI_COMM_WORLD);
    for (const double until = MPI_Wtime() + 0.4; MPI_Wtime() < until;) {
        int seen = -1;
        MPI_Get(&seen, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
        MPI_Win_flush(0, win);
        EQ(seen, 0);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    setcontext(&scheduler);
}

int main(void) {
    start(ANY_RANKS, MPI_THREAD_SINGLE);
    MPI_Win first;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &first);
    MPI_Win_free(&first);
    // The heap grows after that first window.
    for (int block = 0; block < 100; block++) stack = calloc(WORDS, sizeof *stack);
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = WORDS * sizeof *stack};
    context.uc_link = NULL;
    makecontext(&context, coroutine, 0);
    swapcontext(&scheduler, &context);
    return finish();
}
