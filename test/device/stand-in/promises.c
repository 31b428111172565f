// What the stand-in takes the driver to do. It runs without MPI. On a real GPU, each FAIL is a
// place where the stand-in is wrong; what only the stand-in promises is skipped there.
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../driver.h"

enum { SIZE = 2 << 20, CONTEXT = 1, TYPE = 2, SYNC_MEMOPS = 6, ID = 7, MANAGED = 8, HAS_IPC = 10 };
static int failures;
static void *stream, *other;
static char *device, *pinned;

#define EQ(got, want) check((got), (want), #got, __LINE__)
static void check(long long got, long long want, const char* what, int line) {
    if (got == want) return;
    failures++, printf("FAIL line %d: %s is %lld, not %lld\n", line, what, got, want);
}
static long long attribute(int which, const void* address) {
    long long value = 0;
    CU(cuPointerGetAttributes(1, &which, (void*[]){&value}, address));
    return value;
}
static char peek(const char* address) {  // waits for nothing but its own copy
    CU(cuMemcpyAsync(pinned + 1, address, 1, other));
    CU(cuStreamSynchronize(other));
    return pinned[1];
}
static void* without_context(void* unused) {
    EQ(attribute(TYPE, device), 2);
    EQ(driver.cuMemcpy(pinned, device, 1), 201);
    return unused;
}
// The second process: opens a handle, and stores one byte.
static int import(int from) {
    IpcHandle handle;
    void *mapped, *again;
    if (read(from, &handle, sizeof handle) != sizeof handle) return 1;
    open_device();
    CU(cuIpcOpenMemHandle_v2(&mapped, handle, 1));
    CU(cuIpcOpenMemHandle_v2(&again, handle, 1));
    EQ(again == mapped, 1);
    CU(cuIpcCloseMemHandle(again));
    CU(cuMemcpy(mapped, "i", 1));
    CU(cuStreamSynchronize(NULL));
    CU(cuIpcCloseMemHandle(mapped));
    return failures;
}
static void late_copies(void) {
    void *event, *blocking;
    char* second;
    CU(cuMemcpy(device, "a", 1));  // from pageable memory: not there yet
    EQ(peek(device) == 'a', 0);
    CU(cuStreamCreate(&blocking, 0));
    CU(cuStreamSynchronize(blocking));  // which waits for the default stream
    EQ(peek(device), 'a');
    *pinned = 'b';
    CU(cuMemcpyAsync(device, pinned, 1, stream));
    *pinned = 'c';  // too early
    CU(cuEventCreate(&event, 2));
    CU(cuEventRecord(event, stream));
    CU(cuStreamSynchronize(NULL));  // which doesn't wait for a non-blocking stream
    EQ(driver.cuEventQuery(event), 600);
    EQ(peek(device), 'a');
    EQ(driver.cuEventQuery(event), 0);
    EQ(peek(device), 'c');
    CU(cuMemAlloc_v2((void**)&second, SIZE));
    CU(cuMemcpy(second, device, 1));  // within the device: not there yet
    EQ(peek(second) == 'c', 0);
    CU(cuEventRecord(event, NULL));
    CU(cuStreamWaitEvent(other, event, 0));
    EQ(peek(second), 'c');
    EQ(driver.count("pending_copies"), 0);
    EQ(driver.count("bytes_to_device"), 2);
    EQ(driver.count("bytes_within_device"), 1);
    EQ(driver.cuMemcpy(second + 1, device, SIZE), 1);  // past the end
}

int main(void) {
    int ends[2], type = TYPE, one = 1, status;
    void *pool, *managed, *mapped, *old;
    IpcHandle handle;
    pthread_t thread;
    load_driver();
    EQ(driver.cuPointerGetAttributes(1, &type, (void*[]){&status}, ends), 3);  // before cuInit
    fflush(stdout);
    if (pipe(ends)) return 2;
    if (!fork()) return close(ends[1]), import(ends[0]);
    open_device();
    CU(cuStreamCreate(&stream, 1)), CU(cuStreamCreate(&other, 1));
    CU(cuMemAlloc_v2((void**)&device, SIZE)), CU(cuMemAllocHost_v2((void**)&pinned, SIZE));
    CU(cuMemAllocManaged(&managed, SIZE, 1)), CU(cuMemAllocAsync(&pool, SIZE, stream));
    CU(cuStreamSynchronize(stream));

    EQ(driver.cuPointerGetAttribute(&status, TYPE, ends), 1);
    EQ(attribute(TYPE, ends), 0);
    EQ(attribute(TYPE, pinned), 1);
    EQ(attribute(TYPE, device + SIZE - 1), 2);
    EQ(attribute(TYPE, managed), 2);
    EQ(attribute(MANAGED, managed), 1);
    EQ(attribute(TYPE, pool), 2);
    EQ(attribute(CONTEXT, pool), 0);
    EQ(attribute(CONTEXT, device) == (long long)context, 1);
    EQ(attribute(HAS_IPC, device), 1);
    EQ(driver.cuIpcGetMemHandle(&handle, pool) != 0, 1);
    EQ(driver.cuIpcGetMemHandle(&handle, managed) != 0, 1);
    pthread_create(&thread, NULL, without_context, NULL), pthread_join(thread, NULL);
    if (driver.count && !getenv("CUDA_STAND_IN_EAGER")) late_copies();
    CU(cuPointerSetAttribute(&one, SYNC_MEMOPS, device));
    CU(cuMemcpy(device, "s", 1));
    EQ(peek(device), 's');

    CU(cuIpcGetMemHandle(&handle, device + 4096));  // opens at the allocation's start
    EQ(driver.cuIpcOpenMemHandle_v2(&mapped, handle, 1) != 0, 1);  // but not in this process
    EQ(write(ends[1], &handle, sizeof handle), sizeof handle);
    wait(&status);
    EQ(status, 0);
    EQ(peek(device), 'i');
    fflush(stdout);
    if (!fork()) _exit(*(volatile char*)device);
    wait(&status);
    EQ(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV, 1);

    const long long id = attribute(ID, old = device);
    CU(cuMemFree_v2(device));
    CU(cuMemAlloc_v2((void**)&device, SIZE));
    EQ(attribute(ID, device) != id, 1);
    if (driver.count) EQ(device == old, 1);
    if (!failures) puts("ok");
    return failures != 0;
}
