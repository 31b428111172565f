// A buffer's address may lead to other pages from one transfer to the next. An adapter that kept
// its registration would move the old ones.
// ranks: 2
#define _GNU_SOURCE
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/mpi/check.h"
enum { BYTES = 256 << 10, TARGET = 1 };
static MPI_Win win;

static void* map_at(void* place) {
    return mmap(place, BYTES, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS | (place ? MAP_FIXED : 0), -1, 0);
}

/// Returns how many bytes came back wrong.
static int there_and_back(char* buffer) {
    static char stamp;
    memset(buffer, ++stamp, BYTES);
    MPI_Put(buffer, BYTES, MPI_CHAR, TARGET, 0, BYTES, MPI_CHAR, win);
    MPI_Win_flush(TARGET, win);
    memset(buffer, 0, BYTES);
    MPI_Get(buffer, BYTES, MPI_CHAR, TARGET, 0, BYTES, MPI_CHAR, win);
    MPI_Win_flush(TARGET, win);
    int wrong = 0;
    for (int i = 0; i < BYTES; i++) wrong += buffer[i] != stamp;
    return wrong;
}

static void change_pages_in_place(char* buffer) {
    EQ(there_and_back(buffer), 0);
    EQ(madvise(buffer, BYTES, MADV_DONTNEED), 0);
    EQ(there_and_back(buffer), 0);
    const pid_t child = fork();
    if (child == 0) _exit(pause());
    EQ(there_and_back(buffer), 0);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
}

static void run(void) {
    char* buffer = map_at(NULL);
    change_pages_in_place(buffer);
    EQ(munmap(buffer, BYTES), 0);
    EQ(there_and_back(map_at(buffer)), 0);
    EQ(mremap(map_at(NULL), BYTES, BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, buffer) == buffer, 1);
    EQ(there_and_back(buffer), 0);

    const long page = sysconf(_SC_PAGESIZE);
    for (int life = 0; life < 3; life++) {
        buffer = alloc_shared(BYTES + page);
        change_pages_in_place(buffer + -(uintptr_t)buffer % page);
        MPI_Free_mem(buffer);
    }
}

int main(void) {
    start(2, MPI_THREAD_SINGLE);
    flavor = HEAP;
    char* base = make_window(BYTES, 1, MPI_COMM_WORLD, &win);
    MPI_Win_lock_all(0, win);
    if (rank == 0) run();
    MPI_Win_unlock_all(win);
    MPI_Barrier(MPI_COMM_WORLD);
    free_window(base, &win);
    return finish();
}
