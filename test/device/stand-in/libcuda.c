// A stand-in for the CUDA driver, for machines without a GPU: one device, its primary context, and
// no kernels. Where the driver's manual leaves a choice, it takes the one that shows a fault: the
// CPU can't touch device memory, and a copy happens only when somebody waits for it.
// CUDA_STAND_IN_EAGER=1 does each copy at once, to tell a missing wait from another fault.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <unistd.h>

typedef unsigned long long u64;
enum {
    OK,
    BAD_VALUE,
    NO_MEMORY,
    NO_INIT,
    BAD_DEVICE = 101,
    NO_CONTEXT = 201,
    NO_MAPPING = 205,
    BAD_HANDLE = 400,
    NOT_FOUND = 500,
    NOT_READY = 600,
    DESTROYED = 709,
    ALREADY_PINNED = 712,
    NOT_PINNED = 713,
    UNSUPPORTED = 801
};
// The CPU can reach the kinds up to MANAGED.
typedef enum { PINNED, BORROWED, MANAGED, PLAIN, POOLED, IMPORTED } Kind;
static const u64 CAPACITY = 16ULL << 30;
enum { HEAD = 1 << 16, STREAMS = 1024, MAX_PITCH = 0x7fffffff };

// A block's bytes lie in its owner's file, behind a Head, at an offset that is never used again.
// So a mapping that outlives its memory loses data, even though the address comes back.
typedef struct {
    u64 id;
    _Atomic int importers;
} Head;
typedef struct {
    u64 id, offset, size;
    int pid, file;
    char node[32];
} Handle;
typedef struct Block {
    LIST_ENTRY(Block) link;
    Kind kind;
    u64 base, size, id;
    char* bytes;  // the same memory, mapped where this file can reach it
    int sync_memops, opens;
    Handle handle;
} Block;
typedef struct {
    int live, blocking, asked;
    u64 last, due;
} Stream;
typedef struct {
    Stream* stream;
    u64 number;
    int asked;
} Event;
typedef struct Task {
    TAILQ_ENTRY(Task) link;
    Stream* stream;
    u64 number;
    char *to, *from, *staged;
    size_t width, height, to_pitch, from_pitch, due;
    Event after;
    void (*function)(void*), *argument;  // holds up the stream until it has returned
} Task;
typedef struct {
    size_t x, y;
    int type;
    u64 host, device, array;
    size_t pitch;
} Side;
typedef struct {
    Side from, to;
    size_t width, height;
} Copy2D;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t returned = PTHREAD_COND_INITIALIZER;
static LIST_HEAD(, Block) blocks;
static TAILQ_HEAD(Tasks, Task) tasks = TAILQ_HEAD_INITIALIZER(tasks);
static Stream streams[STREAMS] = {{.live = 1}}, *const legacy = streams;
static struct { int uses, flags; } context;
static __thread int depth;  // of this thread's stack of contexts
static int initialised, eager, file = -1;
static u64 file_end, serial, last_freed;

// Counters: one for each function, by its exported name, and those that the code names. A test
// reads them with cuStandInCount; with CUDA_STAND_IN_COUNTS set, a process prints them as it ends.
static struct {
    const char* name;
    _Atomic u64 value;
} counters[128];
static _Atomic u64* counter(const char* name) {
    int i = 0;
    while (counters[i].name && strcmp(counters[i].name, name)) i++;
    counters[i].name = name;
    return &counters[i].value;
}
#define COUNT(name, n)                       \
    do {                                     \
        static _Atomic u64* c;               \
        *(c = c ? c : counter(name)) += (n); \
    } while (0)
static void unlock(const int* unused) { (void)unused, pthread_mutex_unlock(&mutex); }
#define LOCK __attribute__((cleanup(unlock), unused)) int held = pthread_mutex_lock(&mutex)
u64 cuStandInCount(const char* name) {
    LOCK;
    for (int i = 0; counters[i].name; i++)
        if (!strcmp(counters[i].name, name)) return counters[i].value;
    return 0;
}
__attribute__((destructor)) static void print_counters(void) {
    for (int i = 0; getenv("CUDA_STAND_IN_COUNTS") && counters[i].name; i++)
        fprintf(stderr, "stand-in %d: %s %llu\n", getpid(), counters[i].name, counters[i].value);
}
#define NEED(condition, error)          \
    do {                                \
        if (!(condition)) return error; \
    } while (0)
#define ENTER           \
    LOCK;               \
    COUNT(__func__, 1); \
    NEED(initialised, NO_INIT)
#define IN_CONTEXT           \
    ENTER;                   \
    NEED(depth, NO_CONTEXT); \
    NEED(context.uses, DESTROYED)
#define ON_DEVICE(device) \
    ENTER;                \
    NEED((device) == 0, BAD_DEVICE)
#define ON_STREAM(s) \
    IN_CONTEXT;      \
    NEED((s = stream_of(s)), BAD_HANDLE)

// ---- The device and its context
static void after_fork(void) { initialised = 0, pthread_mutex_init(&mutex, NULL); }
int cuInit(unsigned flags) {
    LOCK;
    COUNT(__func__, 1);
    NEED(!flags, BAD_VALUE);
    if (file >= 0) return initialised ? OK : NO_INIT;
    NEED((file = memfd_create("device memory", MFD_CLOEXEC)) >= 0, NO_MEMORY);
    initialised = 1, eager = getenv("CUDA_STAND_IN_EAGER") != NULL;
    return pthread_atfork(NULL, NULL, after_fork);
}
int cuDriverGetVersion(int* version) { return *version = 13000, OK; }
int cuGetErrorString(int error, const char** s) { return *s = error ? "stand-in error" : "ok", OK; }
int cuGetErrorName(int error, const char** s) { return cuGetErrorString(error, s); }
int cuDeviceGetCount(int* count) {
    ENTER;
    return *count = 1, OK;
}
int cuDeviceGet(int* device, int ordinal) {
    ON_DEVICE(ordinal);
    return *device = 0, OK;
}
static int answer(char* s, int size, const char* text) { return snprintf(s, size, "%s", text), OK; }
int cuDeviceGetName(char* s, int n, int d) {
    ON_DEVICE(d);
    return answer(s, n, "stand-in");
}
int cuDeviceGetPCIBusId(char* s, int n, int d) {
    ON_DEVICE(d);
    return answer(s, n, "0:0:0.0");
}
int cuDeviceGetUuid_v2(char* s, int d) {
    ON_DEVICE(d);
    return memset(s, 1, 16), OK;
}
int cuDeviceTotalMem_v2(size_t* size, int d) {
    ON_DEVICE(d);
    return *size = CAPACITY, OK;
}
int cuDeviceCanAccessPeer(int* can, int d, int peer) {
    ON_DEVICE(d | peer);
    return *can = 0, OK;
}
int cuDeviceGetAttribute(int* value, int which, int d) {
    ON_DEVICE(d);  // Yes to unified addresses, managed memory, concurrent access to it, and pools.
    const int yes = which == 41 || which == 83 || which == 89 || which == 115;
    return *value = which == 11 ? MAX_PITCH : yes, OK;
}
int cuDevicePrimaryCtxRetain(void** c, int d) {
    ON_DEVICE(d);
    return context.uses++, *c = &context, OK;
}
int cuDevicePrimaryCtxRelease_v2(int d) {
    ON_DEVICE(d);
    return context.uses ? (context.uses--, OK) : NO_CONTEXT;
}
int cuDevicePrimaryCtxGetState(int d, unsigned* flags, int* active) {
    ON_DEVICE(d);
    return *flags = context.flags, *active = context.uses > 0, OK;
}
int cuCtxGetCurrent(void** c) {
    ENTER;
    return *c = depth ? &context : NULL, OK;
}
int cuCtxSetCurrent(void* c) {
    ENTER;
    NEED(!c || c == &context, NO_CONTEXT);
    return depth = c ? MAX(depth, 1) : MAX(depth - 1, 0), OK;
}
int cuCtxPushCurrent_v2(void* c) {
    ENTER;
    NEED(c == &context, NO_CONTEXT);
    return depth++, OK;
}
int cuCtxPopCurrent_v2(void** c) {
    ENTER;
    NEED(depth, NO_CONTEXT);
    if (c) *c = &context;
    return depth--, OK;
}
int cuCtxGetDevice(int* device) {
    IN_CONTEXT;
    return *device = 0, OK;
}
int cuCtxGetId(void* c, u64* id) {
    ENTER;
    NEED(c || depth, NO_CONTEXT);
    return *id = 1, OK;
}
int cuCtxSetFlags(unsigned flags) {
    IN_CONTEXT;
    return context.flags = flags, OK;
}

// ---- Streams and events
// The per-thread default stream (2) is taken for the legacy one (0 and 1).
static Stream* stream_of(Stream* s) {
    if ((u64)s <= 2) return legacy;
    return s > streams && s < streams + STREAMS && s->live ? s : NULL;
}
static Task* enqueue(Stream* s, Task task) {
    Task* t = malloc(sizeof *t);
    if (!t) abort();
    *t = task, t->stream = s, t->number = s->last = ++serial;
    TAILQ_INSERT_TAIL(&tasks, t, link);
    COUNT("pending_copies", t->to != NULL);
    return t;
}
static Event mark(Stream* s) { return (Event){s, enqueue(s, (Task){.due = 0})->number, 0}; }
// Does what comes before `end`, and nothing else; everything, if `end` has no stream. The legacy
// stream and the blocking ones wait for each other. Fails at a host function that hasn't returned.
static int advance(Event end) {
    Task *t, *next;
    int behind_legacy = 0;
    TAILQ_FOREACH(t, &tasks, link) t->stream->due = end.stream ? 0 : end.number;
    if (end.stream) end.stream->due = end.number;
    TAILQ_FOREACH_REVERSE(t, &tasks, Tasks, link) {
        Stream *s = t->stream, *other = t->after.stream;
        if (!(t->due = t->number <= s->due || (s->blocking && behind_legacy))) continue;
        behind_legacy |= s == legacy;
        if (s->blocking) legacy->due = MAX(legacy->due, t->number);
        if (other) other->due = MAX(other->due, t->after.number);
    }
    for (t = TAILQ_FIRST(&tasks); t; t = next) {
        next = TAILQ_NEXT(t, link);
        if (!t->due) continue;
        NEED(!t->function, NOT_READY);
        for (size_t y = 0; y < t->height; y++)
            memmove(t->to + y * t->to_pitch, t->from + y * t->from_pitch, t->width);
        COUNT("pending_copies", -(u64)(t->to != NULL));
        TAILQ_REMOVE(&tasks, t, link);
        free(t->staged), free(t);
    }
    return OK;
}
static int await(Event end) {
    while (advance(end)) pthread_cond_wait(&returned, &mutex);
    return OK;
}
// Work is never ready when first asked about.
static int query(Event end, int* asked) {
    Task* t;
    TAILQ_FOREACH(t, &tasks, link)
    if (t->stream == end.stream && t->number <= end.number)
        return (*asked ^= 1) ? NOT_READY : advance(end);
    return OK;
}
int cuStreamCreate(Stream** made, unsigned flags) {
    IN_CONTEXT;
    static unsigned turn;
    for (int tries = 0; tries < STREAMS; tries++)
        if (!(*made = &streams[++turn % STREAMS])->live)
            return **made = (Stream){.live = 1, .blocking = !(flags & 1)}, OK;
    return NO_MEMORY;
}
int cuStreamDestroy_v2(Stream* s) {
    ENTER;
    return stream_of(s) > legacy ? --s->live : BAD_HANDLE;
}
int cuStreamSynchronize(Stream* s) {
    ON_STREAM(s);
    return await(mark(s));
}
int cuStreamQuery(Stream* s) {
    ON_STREAM(s);
    return query((Event){s, s->last, 0}, &s->asked);
}
int cuCtxSynchronize(void) {
    IN_CONTEXT;
    return await((Event){.number = serial});
}
int cuStreamWaitEvent(Stream* s, Event* e, unsigned flags) {
    ON_STREAM(s);
    NEED(e && !flags, BAD_VALUE);
    return enqueue(s, (Task){.after = *e}), OK;
}
int cuEventCreate(Event** e, unsigned flags) {
    IN_CONTEXT;
    NEED(flags < 4, UNSUPPORTED);  // no events between processes
    return (*e = calloc(1, sizeof **e)) ? OK : NO_MEMORY;
}
int cuEventDestroy_v2(Event* e) {
    ENTER;
    NEED(e, BAD_HANDLE);
    return free(e), OK;
}
int cuEventRecord(Event* e, Stream* s) {
    ON_STREAM(s);
    return e ? (*e = mark(s), OK) : BAD_HANDLE;
}
int cuEventQuery(Event* e) {
    ENTER;
    NEED(e, BAD_HANDLE);
    return query(*e, &e->asked);
}
int cuEventSynchronize(Event* e) {
    ENTER;
    NEED(e, BAD_HANDLE);
    return await(*e);
}
// A host function counts as a wait for what precedes it, and runs on a thread of its own.
static void* call_function(void* task) {
    Task* t = task;
    {
        LOCK;
        await(t->after);
    }
    t->function(t->argument);
    LOCK;
    t->function = NULL;
    return pthread_cond_broadcast(&returned), NULL;
}
int cuLaunchHostFunc(Stream* s, void (*function)(void*), void* argument) {
    ON_STREAM(s);
    pthread_t thread;
    Task* t = enqueue(s, (Task){.after = mark(s), .function = function, .argument = argument});
    if (pthread_create(&thread, NULL, call_function, t)) abort();
    return pthread_detach(thread);
}

// ---- Memory
static Block* block_at(u64 address) {
    Block* b;
    LIST_FOREACH(b, &blocks, link) if (address - b->base < b->size) break;
    return b;
}
static Head* head_of(const Block* b) { return (Head*)(b->bytes - HEAD); }
static Block* add_block(Kind kind, void* base, size_t size, char* bytes) {
    Block* b = malloc(sizeof *b);
    if (!b) abort();
    *b = (Block){.kind = kind, .base = (u64)base, .size = size, .id = ++serial, .bytes = bytes};
    LIST_INSERT_HEAD(&blocks, b, link);
    COUNT("live_blocks", 1);
    return b;
}
// Asks for the address that was freed last. Till then it is free for host memory too.
static Block* map_block(Kind kind, int from, Handle h) {
    const int both = PROT_READ | PROT_WRITE, access = kind <= MANAGED ? both : PROT_NONE;
    char* base = mmap((void*)last_freed, h.size, access, MAP_SHARED, from, h.offset + HEAD);
    char* head = mmap(NULL, HEAD + h.size, both, MAP_SHARED, from, h.offset);
    if (base == MAP_FAILED || head == MAP_FAILED) perror("stand-in: mmap"), abort();
    Block* b = add_block(kind, base, h.size, head + HEAD);
    return b->handle = h, b;
}
static int allocate(Kind kind, u64* address, size_t size) {
    NEED(address && size, BAD_VALUE);
    Handle h = {.offset = file_end, .size = size, .pid = getpid(), .file = file};
    NEED(size <= CAPACITY && !ftruncate(file, file_end += HEAD + roundup(size, HEAD)), NO_MEMORY);
    Block* b = map_block(kind, file, h);
    gethostname(b->handle.node, sizeof h.node - 1);
    head_of(b)->id = b->handle.id = b->id;
    memset(b->bytes, 0xdb, MIN(size, 1 << 20));  // new memory isn't cleared
    return *address = b->base, OK;
}
// Waits for the whole device, as the driver may.
static int release(u64 address, Kind lowest, Kind highest, int error) {
    await((Event){.number = serial});
    Block* b = block_at(address);
    NEED(b && b->base == address && b->kind >= lowest && b->kind <= highest, error);
    if (b->kind == IMPORTED && --b->opens) return OK;
    if (b->kind == IMPORTED) head_of(b)->importers--;
    if (b->kind != IMPORTED && b->kind != BORROWED) {
        COUNT("freed_while_imported", head_of(b)->importers > 0);
        fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, b->handle.offset,
                  HEAD + roundup(b->size, HEAD));
    }
    if (b->kind != BORROWED)
        munmap(head_of(b), HEAD + b->size), munmap((void*)(last_freed = b->base), b->size);
    COUNT("live_blocks", -1ULL);
    LIST_REMOVE(b, link);
    return free(b), OK;
}
int cuMemAlloc_v2(u64* p, size_t size) {
    IN_CONTEXT;
    return allocate(PLAIN, p, size);
}
int cuMemAllocAsync(u64* p, size_t n, Stream* s) {
    ON_STREAM(s);
    return allocate(POOLED, p, n);
}
int cuMemAllocManaged(u64* p, size_t size, unsigned flags) {
    IN_CONTEXT;
    return flags == 1 || flags == 2 ? allocate(MANAGED, p, size) : BAD_VALUE;
}
int cuMemAllocHost_v2(u64* p, size_t size) {
    IN_CONTEXT;
    return allocate(PINNED, p, size);
}
int cuMemHostAlloc(u64* p, size_t size, unsigned flags) {
    IN_CONTEXT;
    return flags < 8 ? allocate(PINNED, p, size) : BAD_VALUE;
}
int cuMemFree_v2(u64 p) {
    IN_CONTEXT;
    return p ? release(p, MANAGED, POOLED, BAD_VALUE) : OK;
}
int cuMemFreeAsync(u64 p, Stream* s) {
    ON_STREAM(s);
    return release(p, PLAIN, POOLED, BAD_VALUE);
}
int cuMemFreeHost(u64 p) {
    IN_CONTEXT;
    return release(p, PINNED, PINNED, BAD_VALUE);
}
int cuMemHostRegister_v2(char* p, size_t size, unsigned flags) {
    IN_CONTEXT;
    NEED(p && size && flags < 16, BAD_VALUE);
    Block* b;
    LIST_FOREACH(b, &blocks, link)
    NEED((u64)p >= b->base + b->size || (u64)p + size <= b->base,
         b->kind == BORROWED ? ALREADY_PINNED : BAD_VALUE);
    return add_block(BORROWED, p, size, p), OK;
}
int cuMemHostUnregister(u64 p) {
    IN_CONTEXT;
    return release(p, BORROWED, BORROWED, NOT_PINNED);
}
int cuMemGetAddressRange_v2(u64* base, size_t* size, u64 p) {
    IN_CONTEXT;
    NEED(block_at(p), NOT_FOUND);
    if (base) *base = block_at(p)->base;
    if (size) *size = block_at(p)->size;
    return OK;
}
// Memory that the driver doesn't know has zeros. Pool memory belongs to no context.
static int attribute(void* out, int which, u64 p, const Block* b) {
    switch (which) {
        case 1: return *(void**)out = b && b->kind != POOLED ? &context : NULL, OK;
        case 2: return *(int*)out = !b ? 0 : b->kind < MANAGED ? 1 : 2, OK;  // host, or device
        case 3: return *(u64*)out = b ? p : 0, OK;                           // the device's address
        case 4: return *(u64*)out = b && b->kind <= MANAGED ? p : 0, OK;     // the host's
        case 6: return *(int*)out = b && b->sync_memops, OK;
        case 7: return *(u64*)out = b ? b->id : 0, OK;
        case 8: return *(int*)out = b && b->kind == MANAGED, OK;
        case 9: return *(int*)out = b ? 0 : -2, OK;              // the device's ordinal
        case 10: return *(int*)out = b && b->kind == PLAIN, OK;  // has an IPC handle
        case 11: return *(u64*)out = b ? b->base : 0, OK;
        case 12: return *(u64*)out = b ? b->size : 0, OK;
        case 13: return *(int*)out = b != NULL, OK;  // is mapped
        case 14:
        case 15: return *(int*)out = 0, OK;  // no other handles, no RDMA
        case 17: return *(void**)out = b && b->kind == POOLED ? &blocks : NULL, OK;  // its pool
        default: return BAD_VALUE;
    }
}
int cuPointerGetAttribute(void* out, int which, u64 p) {
    ENTER;
    return block_at(p) ? attribute(out, which, p, block_at(p)) : BAD_VALUE;
}
int cuPointerGetAttributes(unsigned count, int* which, void** out, u64 p) {
    ENTER;
    while (count--) NEED(attribute(out[count], which[count], p, block_at(p)) == OK, BAD_VALUE);
    return OK;
}
int cuPointerSetAttribute(const int* value, int which, u64 p) {
    ENTER;
    NEED(which == 6 && block_at(p), BAD_VALUE);
    NEED(block_at(p)->kind != POOLED, UNSUPPORTED);
    return (block_at(p)->sync_memops = *value) ? await((Event){legacy, legacy->last, 0}) : OK;
}
int cuMemPoolGetAccess(int* flags, void* pool, void* who) { return *flags = 3, !pool || !who; }

// A handle stands for the whole allocation, and opens only in another process of the same node.
int cuIpcGetMemHandle(Handle* h, u64 p) {
    IN_CONTEXT;
    NEED(block_at(p) && block_at(p)->kind == PLAIN, BAD_VALUE);
    return *h = block_at(p)->handle, OK;
}
int cuIpcOpenMemHandle_v2(u64* p, Handle h, unsigned flags) {
    IN_CONTEXT;
    NEED(flags == 1 && h.id, BAD_VALUE);
    Block* b;
    char path[64], node[sizeof h.node] = "";
    u64 id = 0;
    gethostname(node, sizeof node - 1);
    NEED(!memcmp(node, h.node, sizeof node), BAD_HANDLE);
    NEED(h.pid != getpid(), NO_CONTEXT);
    LIST_FOREACH(b, &blocks, link) if (!memcmp(&b->handle, &h, sizeof h)) break;
    if (!b) {
        snprintf(path, sizeof path, "/proc/%d/fd/%d", h.pid, h.file);
        int from = open(path, O_RDWR | O_CLOEXEC);
        NEED(from >= 0, NO_MAPPING);
        if (pread(from, &id, 8, h.offset) == 8 && id == h.id) b = map_block(IMPORTED, from, h);
        close(from);
        NEED(b, BAD_HANDLE);
        head_of(b)->importers++;
    }
    return b->opens++, *p = b->base, OK;
}
int cuIpcCloseMemHandle(u64 p) {
    IN_CONTEXT;
    return release(p, IMPORTED, IMPORTED, BAD_VALUE);
}

// ---- Copies
// Without a stream, it is a call that lacks "Async" in its name. Even that leaves a write to device
// memory undone, unless the source is pinned or the program has asked for SYNC_MEMOPS.
static int copy(u64 to, u64 from, Task t, Stream* s) {
    if (!t.width || !t.height) return OK;
    const Block *a = block_at(from), *b = block_at(to);
    NEED(to && from, BAD_VALUE);
    NEED(!a || from + (t.height - 1) * t.from_pitch + t.width <= a->base + a->size, BAD_VALUE);
    NEED(!b || to + (t.height - 1) * t.to_pitch + t.width <= b->base + b->size, BAD_VALUE);
    t.from = a ? a->bytes + (from - a->base) : (char*)from;
    t.to = b ? b->bytes + (to - b->base) : (char*)to;
    const int from_host = !a || a->kind < MANAGED, to_host = !b || b->kind < MANAGED;
    if (from_host && !to_host) COUNT("bytes_to_device", t.width * t.height);
    if (!from_host && to_host) COUNT("bytes_to_host", t.width * t.height);
    if (!from_host && !to_host) COUNT("bytes_within_device", t.width * t.height);
    COUNT("copies", 1);
    COUNT("pageable_copies", !a || !b);
    const int at_once = s ? from_host && to_host
                          : to_host || (from_host && a) || b->sync_memops || context.flags & 0x80;
    if (!s && !at_once && from_host) {  // the source is free when the call returns
        await(mark(legacy));
        NEED((t.staged = malloc(t.width)), NO_MEMORY);
        t.from = memcpy(t.staged, t.from, t.width);
    }
    enqueue(s = s ? s : legacy, t);
    return at_once || eager ? await(mark(s)) : OK;
}
#define COPIES(plain, async, valid)                                      \
    int plain(u64 to, u64 from, size_t size) {                           \
        IN_CONTEXT;                                                      \
        NEED(!size || (valid), BAD_VALUE);                               \
        return copy(to, from, (Task){.width = size, .height = 1}, NULL); \
    }                                                                    \
    int async(u64 to, u64 from, size_t size, Stream* s) {                \
        ON_STREAM(s);                                                    \
        NEED(!size || (valid), BAD_VALUE);                               \
        return copy(to, from, (Task){.width = size, .height = 1}, s);    \
    }
COPIES(cuMemcpy, cuMemcpyAsync, 1)
COPIES(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, block_at(to))
COPIES(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, block_at(from))
COPIES(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, block_at(to) && block_at(from))
static u64 corner(Side p, size_t width) {  // 0 unless it is host, device or unified memory
    NEED((p.type == 1 || p.type == 2 || p.type == 4) && p.pitch >= p.x + width, 0);
    return p.pitch > MAX_PITCH ? 0 : (p.type == 1 ? p.host : p.device) + p.y * p.pitch + p.x;
}
int cuMemcpy2DAsync_v2(const Copy2D* c, Stream* s) {
    ON_STREAM(s);
    Task t = {.width = c->width, .height = c->height, .to_pitch = c->to.pitch};
    t.from_pitch = c->from.pitch;
    return copy(corner(c->to, c->width), corner(c->from, c->width), t, s);
}

// ---- The rest: what Open MPI and UCX need to find in order to load, and kernels
int cuGetProcAddress_v2(const char* name, void** function, int version, u64 flags, int* status) {
    char newer[128];
    void* self = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    (void)version, (void)flags, snprintf(newer, sizeof newer, "%s_v2", name);
    if (!(*function = dlsym(self, newer))) *function = dlsym(self, name);
    if (status) *status = !*function;
    return OK;
}
int cuMemRetainAllocationHandle(void) {
    ENTER;
    return BAD_VALUE;
}  // nothing is from cuMemMap
#define NO(name)            \
    int cu##name(void) {    \
        ENTER;              \
        return UNSUPPORTED; \
    }
NO(ModuleLoadData)
NO(ModuleLoadDataEx) NO(ModuleGetFunction) NO(ModuleUnload) NO(LaunchKernel) NO(IpcGetEventHandle)
    NO(IpcOpenEventHandle) NO(StreamAddCallback) NO(MemRangeGetAttribute) NO(MemAddressFree)
        NO(MemAddressReserve) NO(MemCreate) NO(MemMap) NO(MemUnmap) NO(MemRelease) NO(MemGetAccess)
            NO(MemSetAccess) NO(MemGetAllocationGranularity) NO(MemGetHandleForAddressRange)
                NO(MemGetAllocationPropertiesFromHandle) NO(MemExportToShareableHandle)
                    NO(MemPoolDestroy) NO(MemImportFromShareableHandle) NO(MemPoolExportPointer)
                        NO(MemPoolExportToShareableHandle) NO(MemPoolImportFromShareableHandle)
                            NO(MemPoolImportPointer) NO(MemPoolSetAccess)
