#include "test/device/device_bytes.hpp"

#include <dlfcn.h>

#include "opal/error.hpp"

namespace farside::test {
namespace {

template <class... Arguments>
void call_driver(const char* name, Arguments... arguments) {
    static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
    void* function = library ? dlsym(library, name) : nullptr;
    if (!function) fail(Status::unsupported, "there is no ", name, " in a libcuda.so.1.");
    if (const int error = reinterpret_cast<int (*)(Arguments...)>(function)(arguments...))
        fail(Status::transport_failed, name, " gave the error ", error, ".");
}

/// Leaves the thread without a context afterwards, so that the engine must bring its own.
void with_stream(auto work) {
    static void* const context = [] {
        void* primary = nullptr;
        call_driver("cuInit", 0U);
        call_driver("cuDevicePrimaryCtxRetain", &primary, 0);
        return primary;
    }();
    constexpr unsigned non_blocking = 1;
    void* stream = nullptr;
    void* popped = nullptr;
    call_driver("cuCtxPushCurrent_v2", context);
    call_driver("cuStreamCreate", &stream, non_blocking);
    work(stream);
    call_driver("cuStreamSynchronize", stream);
    call_driver("cuStreamDestroy_v2", stream);
    call_driver("cuCtxPopCurrent_v2", &popped);
}

}  // namespace

DeviceBytes::DeviceBytes(Kind kind, ByteView contents) : size_(contents.size()) {
    with_stream([&](void* /*stream*/) {
        kind == Kind::device ? call_driver("cuMemAlloc_v2", &data_, size_)
                             : call_driver("cuMemAllocManaged", &data_, size_, 1U);
    });
    write(contents);
}

DeviceBytes::~DeviceBytes() {
    with_stream([&](void* /*stream*/) { call_driver("cuMemFree_v2", data_); });
}

void DeviceBytes::write(ByteView contents) {
    with_stream([&](void* stream) {
        call_driver("cuMemcpyAsync", data_, contents.data(), contents.size(), stream);
    });
}

Bytes DeviceBytes::read() const {
    Bytes contents(size_);
    with_stream(
        [&](void* stream) { call_driver("cuMemcpyAsync", contents.data(), data_, size_, stream); });
    return contents;
}

}  // namespace farside::test
