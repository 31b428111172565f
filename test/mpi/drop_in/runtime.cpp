// Farside never calls a C++ program's operator new, and lets its error handlers' exceptions
// through.
#include <atomic>
#include <new>

#include "test/mpi/check.h"

namespace {

std::atomic<long> allocations = 0;

void throw_on_communicator(MPI_Comm* /*comm*/, int* code, ...) { throw int{*code}; }
void throw_on_window(MPI_Win* /*win*/, int* code, ...) { throw int{*code}; }

int class_thrown_by(auto call) try {
    call();
    return MPI_SUCCESS;
} catch (int code) {
    return class_of(code);
}

}  // namespace

void* operator new(std::size_t size) {
    ++allocations;
    return malloc(size);
}
void operator delete(void* object) noexcept { free(object); }
void operator delete(void* object, std::size_t /*size*/) noexcept { free(object); }

int main() {
    start(2, MPI_THREAD_SINGLE);
    const long before = allocations;
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
    MPI_Win win = MPI_WIN_NULL;
    flavor = CREATE;
    void* memory = make_window(64, 1, MPI_COMM_WORLD, &win);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1 - rank, 0, win);
    MPI_Put(&rank, 1, MPI_INT, 1 - rank, 0, 1, MPI_INT, win);
    MPI_Win_unlock(1 - rank, win);
    MPI_Win_create_errhandler(throw_on_window, &handler);
    MPI_Win_set_errhandler(win, handler);
    EQ(class_thrown_by([&] { MPI_Win_unlock(rank, win); }), MPI_ERR_RMA_SYNC);
    free_window(memory, &win);

    MPI_Comm_create_errhandler(throw_on_communicator, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    EQ(class_thrown_by(
           [&] { MPI_Win_allocate(-1, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &win); }),
       MPI_ERR_SIZE);
    EQ(allocations - before, 0);
    return finish();
}
