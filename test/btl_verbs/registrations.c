// verbs-registrations PUTS
//
// On two ranks: that many puts of 1 MiB from one buffer make at most ten registrations, wherever
// the buffer came from. The functions below stand before libibverbs' own, for every library to
// call.

#define _GNU_SOURCE
#include <dlfcn.h>

#include "test/mpi/check.h"

enum { BYTES = 1 << 20, MOST = 10 };
static int registrations;

#pragma GCC visibility push(default)
void* ibv_reg_mr_iova2(void* domain, void* start, size_t size, uint64_t address, unsigned access) {
    ++registrations;
    void* const library = dlopen("libibverbs.so.1", RTLD_NOW);
    return ((__typeof__(&ibv_reg_mr_iova2))dlsym(library, __func__))(domain, start, size, address,
                                                                     access);
}

void* ibv_reg_mr(void* domain, void* start, size_t size, int access) {
    return ibv_reg_mr_iova2(domain, start, size, (uintptr_t)start, access);
}
#pragma GCC visibility pop

static void put_from(const char* kind, char* buffer, long puts, MPI_Win win) {
    const int before = registrations;
    memset(buffer, 1, BYTES);
    for (long put = 0; put < puts; ++put) {
        MPI_Put(buffer, BYTES, MPI_CHAR, 1, 0, BYTES, MPI_CHAR, win);
        MPI_Win_flush(1, win);
    }
    printf("%s: %d registrations\n", kind, registrations - before);
    EQ(registrations - before <= MOST, 1);
}

int main(int argc, char** argv) {
    start(2, MPI_THREAD_SINGLE);
    const long puts = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    EQ(puts > MOST, 1);
    MPI_Win win;
    char* own = make_window(BYTES, 1, MPI_COMM_WORLD, &win);
    EQ(registrations > 0, 1);
    MPI_Win_lock_all(0, win);
    if (rank == 0) {
        static char plain[BYTES];
        char* from_mpi = NULL;
        from_mpi = alloc_shared(BYTES);
        put_from("the program's memory", plain, puts, win);
        put_from("MPI_Alloc_mem", from_mpi, puts, win);
        put_from("a window", own, puts, win);
        MPI_Free_mem(from_mpi);
    }
    MPI_Win_unlock_all(win);
    MPI_Barrier(MPI_COMM_WORLD);
    free_window(own, &win);
    return finish();
}
