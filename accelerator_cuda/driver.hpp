#pragma once

// The part of the CUDA driver's interface that the plugin uses, so that it builds without CUDA.
// Device addresses are pointers, which have their size.

#include <array>
#include <cstddef>
#include <cstdint>

#include "opal/object.hpp"

namespace farside::accelerator::cuda {

enum class Result : int { success = 0, not_ready = 600 };
using Context = struct OpaqueContext*;
using Stream = struct OpaqueStream*;
using Event = struct OpaqueEvent*;

enum class Attribute : int {
    context = 1,
    memory_type = 2,
    is_managed = 8,
    device_ordinal = 9,
    range_start = 11,
    range_size = 12,
};
enum class MemoryType : unsigned { none = 0, device = 2, unified = 4 };

inline constexpr unsigned stream_non_blocking = 1;
inline constexpr unsigned event_disable_timing = 2;
inline constexpr unsigned host_alloc_portable = 1;
inline constexpr unsigned ipc_lazy_enable_peer_access = 1;

struct MemoryHandle {
    std::array<std::byte, 64> bytes;
};

/// CUDA_MEMCPY2D.
struct Copy2D {
    struct Side {
        std::size_t x = 0;
        std::size_t y = 0;
        MemoryType type = MemoryType::unified;
        const void* host = nullptr;
        const void* device = nullptr;
        void* array = nullptr;
        std::size_t pitch = 0;
    };
    Side from;
    Side to;
    std::size_t width;
    std::size_t height;
};

/// Each member, its exported name, and its parameters. The names without a suffix still exist, some
/// with 32-bit sizes.
#define FARSIDE_CUDA_CALLS(X)                                                             \
    X(error_text, cuGetErrorString, Result, const char**)                                 \
    X(get_attributes, cuPointerGetAttributes, unsigned, Attribute*, void**, const void*)  \
    X(get_address_range, cuMemGetAddressRange_v2, std::byte**, std::size_t*, const void*) \
    X(get_device, cuDeviceGet, int*, int)                                                 \
    X(retain_primary_context, cuDevicePrimaryCtxRetain, Context*, int)                    \
    X(push_context, cuCtxPushCurrent_v2, Context)                                         \
    X(pop_context, cuCtxPopCurrent_v2, Context*)                                          \
    X(create_stream, cuStreamCreate, Stream*, unsigned)                                   \
    X(destroy_stream, cuStreamDestroy_v2, Stream)                                         \
    X(await_stream, cuStreamSynchronize, Stream)                                          \
    X(create_event, cuEventCreate, Event*, unsigned)                                      \
    X(destroy_event, cuEventDestroy_v2, Event)                                            \
    X(record_event, cuEventRecord, Event, Stream)                                         \
    X(query_event, cuEventQuery, Event)                                                   \
    X(await_event, cuEventSynchronize, Event)                                             \
    X(allocate_pinned, cuMemHostAlloc, std::byte**, std::size_t, unsigned)                \
    X(copy, cuMemcpyAsync, void*, const void*, std::size_t, Stream)                       \
    X(copy_2d, cuMemcpy2DAsync_v2, const Copy2D*, Stream)                                 \
    X(get_handle, cuIpcGetMemHandle, MemoryHandle*, const void*)                          \
    X(open_handle, cuIpcOpenMemHandle_v2, std::byte**, MemoryHandle, unsigned)            \
    X(close_handle, cuIpcCloseMemHandle, void*)

/// The driver that the program has loaded, which then stays loaded.
struct Driver {
    /// Throws if there is none, or it lacks a call.
    Driver();
    /// Throws unless `result` is a success.
    void check(Result result, const char* doing) const;

#define X(member, symbol, ...) Result (*member)(__VA_ARGS__) = nullptr;
    FARSIDE_CUDA_CALLS(X)
#undef X
    Result (*get_context_id)(Context, std::uint64_t*) = nullptr;  ///< null before CUDA 12
};

/// Makes a context current for a scope. A thread that had none has none afterwards.
class ContextScope : NonMovable {
public:
    ContextScope(const Driver& driver, Context context) : driver_(driver) {
        driver.check(driver.push_context(context), "use the memory's context");
    }
    ~ContextScope() {
        Context popped = nullptr;
        driver_.pop_context(&popped);
    }

private:
    const Driver& driver_;
};

}  // namespace farside::accelerator::cuda
