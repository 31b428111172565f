// A program that tracks dirty pages with mprotect and a SIGSEGV handler, as incremental
// checkpointers do, receives a put into such pages while it computes. CASE_BULK makes the put
// large.
// ranks: 2
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "test/mpi/check.h"

enum { BYTES = 1 << 20 };
static char* pages;

static void on_write(int number) {
    (void)number;
    mprotect(pages, BYTES, PROT_READ | PROT_WRITE);  // NOLINT(bugprone-signal-handler)
}

int main(void) {
    start(2, MPI_THREAD_SINGLE);
    static char sevens[BYTES];
    const int size = getenv("CASE_BULK") ? BYTES : 4;
    MPI_Win win;
    memset(sevens, 7, BYTES);
    pages = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MPI_Win_create(pages, BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    (void)signal(SIGSEGV, on_write);
    mprotect(pages, BYTES, PROT_READ);
    MPI_Win_fence(0, win);
    if (rank == 0) MPI_Put(sevens, size, MPI_BYTE, 1, 0, size, MPI_BYTE, win);
    if (rank == 1) usleep(300000);
    MPI_Win_fence(0, win);
    if (rank == 1) EQ(memcmp(pages, sevens, size), 0);
    MPI_Win_free(&win);
    return finish();
}
