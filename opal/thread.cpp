#include "opal/thread.hpp"

#include <pthread.h>

#include <algorithm>
#include <cstring>

#include "opal/error.hpp"
#include "opal/system.hpp"

namespace farside {

std::future<void> run_on_new_thread(std::function<void()> work) {
    constexpr std::size_t stack_size = 8U << 20U;  // the default follows "ulimit -s"
    using Task = std::packaged_task<void()>;
    auto task = std::make_unique<Task>(std::move(work));
    std::future<void> done = task->get_future();
    const auto run = [](void* given) -> void* {
        (*std::unique_ptr<Task>(static_cast<Task*>(given)))();
        return nullptr;
    };
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_size);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    const SignalBlock block;
    pthread_t thread{};
    const int error = pthread_create(&thread, &attributes, run, task.get());
    pthread_attr_destroy(&attributes);
    if (error != 0) fail(Status::no_memory, "cannot start a thread: ", std::strerror(error));
    [[maybe_unused]] const Task* owned_by_thread = task.release();
    return done;
}

bool is_in_live_stack(const void* address) noexcept {
    struct Bounds {
        std::uintptr_t low = 0;
        std::size_t size = 0;
    };
    thread_local const Bounds stack = [] {
        pthread_attr_t attributes;
        void* low = nullptr;
        std::size_t size = 0;
        if (pthread_getattr_np(pthread_self(), &attributes) != 0) return Bounds{};
        pthread_attr_getstack(&attributes, &low, &size);
        pthread_attr_destroy(&attributes);
        // Without a limit, the main stack is said to reach the heap, which will grow into it.
        const std::size_t kept = std::min<std::size_t>(size, 1U << 30U);
        return Bounds{reinterpret_cast<std::uintptr_t>(low) + size - kept, kept};
    }();
    const auto here = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)) - stack.low;
    const auto there = reinterpret_cast<std::uintptr_t>(address) - stack.low;
    return here <= there && there < stack.size;
}

}  // namespace farside
