#include "accelerator_cuda/driver.hpp"

#include <dlfcn.h>

#include "opal/error.hpp"

namespace farside::accelerator::cuda {

Driver::Driver() {
    void* library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (!library) fail(Status::unsupported, "the program has not loaded libcuda.so.1.");
    const auto find = [&]<class Function>(Function*& function, const char* name) {
        function = reinterpret_cast<Function*>(dlsym(library, name));
        return function != nullptr;
    };
#define X(member, symbol, ...) \
    if (!find(member, #symbol)) fail(Status::unsupported, "the CUDA driver lacks " #symbol ".");
    FARSIDE_CUDA_CALLS(X)
#undef X
    find(get_context_id, "cuCtxGetId");
}

void Driver::check(Result result, const char* doing) const {
    if (result == Result::success) return;
    const char* text = nullptr;
    error_text(result, &text);
    fail(Status::transport_failed, "the CUDA driver could not ", doing, ": ",
         text ? text : "unknown error", " (", static_cast<int>(result), ").");
}

}  // namespace farside::accelerator::cuda
