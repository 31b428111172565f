// The part of the CUDA driver API that the cases use, found with dlopen, so that they build
// without CUDA. Device addresses are passed as pointers, which have their size.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
    char bytes[64];
} IpcHandle;
#define DRIVER_CALLS(X)                                            \
    X(cuInit, unsigned)                                            \
    X(cuDeviceGet, int*, int)                                      \
    X(cuDevicePrimaryCtxRetain, void**, int)                       \
    X(cuCtxGetCurrent, void**)                                     \
    X(cuCtxSetCurrent, void*)                                      \
    X(cuStreamCreate, void**, unsigned)                            \
    X(cuStreamSynchronize, void*)                                  \
    X(cuStreamWaitEvent, void*, void*, unsigned)                   \
    X(cuStreamDestroy_v2, void*)                                   \
    X(cuEventCreate, void**, unsigned)                             \
    X(cuEventRecord, void*, void*)                                 \
    X(cuEventQuery, void*)                                         \
    X(cuLaunchHostFunc, void*, void (*)(void*), void*)             \
    X(cuMemAlloc_v2, void**, size_t)                               \
    X(cuMemAllocAsync, void**, size_t, void*)                      \
    X(cuMemAllocManaged, void**, size_t, unsigned)                 \
    X(cuMemAllocHost_v2, void**, size_t)                           \
    X(cuMemFree_v2, void*)                                         \
    X(cuMemFreeHost, void*)                                        \
    X(cuMemcpy, void*, const void*, size_t)                        \
    X(cuMemcpyAsync, void*, const void*, size_t, void*)            \
    X(cuPointerGetAttribute, void*, int, const void*)              \
    X(cuPointerGetAttributes, unsigned, int*, void**, const void*) \
    X(cuPointerSetAttribute, const void*, int, void*)              \
    X(cuIpcGetMemHandle, IpcHandle*, void*)                        \
    X(cuIpcOpenMemHandle_v2, void**, IpcHandle, unsigned)          \
    X(cuIpcCloseMemHandle, void*)
#define DECLARE(name, ...) int (*name)(__VA_ARGS__);
static struct {
    DRIVER_CALLS(DECLARE)
    unsigned long long (*count)(const char*);  // null, but in the stand-in
} driver;
static void* context;

#define CU(call) check_driver(driver.call, #call)
static inline void check_driver(int error, const char* call) {
    if (error) fprintf(stderr, "FAIL the driver's error %d from %s\n", error, call), exit(2);
}
static inline void load_driver(void) {
    void* library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library) fprintf(stderr, "FAIL %s\n", dlerror()), exit(2);
#define FIND(name, ...) check_driver((driver.name = dlsym(library, #name)) ? 0 : 500, #name);
    DRIVER_CALLS(FIND)
    driver.count = dlsym(library, "cuStandInCount");
}
// Every process uses the first device that it can see.
static inline void open_device(void) {
    int device;
    CU(cuInit(0));
    CU(cuDeviceGet(&device, 0));
    CU(cuDevicePrimaryCtxRetain(&context, device));
    CU(cuCtxSetCurrent(context));
}
